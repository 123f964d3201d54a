/* All that is kept about one watched process. */
#pragma once

#include "watch/episodes.h"

#include <poll.h>

struct process {
    pid_t pid;
    int pidfd; /* -1 for a core file */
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

    struct pulses pulses;
    struct clocks clocks;
    struct episodes episodes;
    struct arena memory;
    struct caveat *told; /* in `memory` */

    /* Pace. */
    int64_t due_ms; /* of the next glance */
    uint64_t looks;
    int64_t looked_ms, look_cost_ms; /* of the last look */
    int64_t unseen_ms;               /* watched time since then */
    int64_t glanced_ms;
    int64_t sources_due_ms, sources_pause_ms;
    bool has_sources;
    int64_t youngest_stall_ms; /* of the pools that were stalled at the last look; or -1 */

    struct process *prev, *next;
};

static inline bool process_has_exited(const struct process *process)
{
    return poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) > 0;
}
