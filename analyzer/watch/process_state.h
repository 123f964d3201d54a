/* All that is kept about one watched process. */
#pragma once

#include "base/task_stat.h"
#include "capture/capture.h"
#include "capture/pools/listener_loop.h"
#include "watch/acceptor.h"
#include "watch/depth.h"
#include "watch/episodes.h"
#include "watch/outlook.h"

struct process {
    pid_t pid;
    int pidfd; /* -1 for a core file, and where the system has none */
    const struct watch_settings *settings;
    const struct watch_listener *listener;

    struct live_access access; /* until the target is opened */
    struct target *target;
    struct stacks *stacks;
    struct reader *reader; /* or NULL */
    struct evidence *evidence;
    bool registered;    /* by itself, rather than adopted */
    bool record_mapped; /* as seen in its memory; an exec ends that */
    bool gone;

    struct id_table childless;
    struct listener_loop listener_loop;
    struct acceptor acceptor;
    struct clocks clocks;
    struct episodes episodes;
    struct arena memory;
    struct caveat *told; /* in `memory` */

    /* Pace. */
    int64_t due_ms; /* of the next glance */
    uint64_t looks;
    int64_t looked_ms, look_cost_ms; /* of the last look */
    int64_t unseen_ms;               /* watched time since then */
    int64_t glanced_ms, watched_since_ms;
    int64_t sources_due_ms, sources_pause_ms;
    bool has_sources;
    struct outlook outlook; /* as of the last look */
    struct depth depth;

    struct process *prev, *next;
};

static inline bool process_has_exited(const struct process *process)
{
    bool is_core = process->target && !target_is_live(process->target);
    return !is_core && pid_has_exited(process->pid, process->pidfd);
}
