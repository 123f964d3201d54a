/* All that is kept about one watched process, and the taking of one look at it. */
#pragma once

#include "base/task_stat.h"
#include "capture/evidence.h"
#include "record/protocol.h"
#include "watch/schedule.h"

struct process {
    pid_t pid;
    int pidfd; /* -1 for a core file, and where the system has none */
    const struct watch_settings *settings;
    const struct watch_listener *listener;

    struct live_access access; /* until the target is opened */
    struct task_stat stat;     /* for its name until then, if it has no record */
    struct target *target;
    struct stacks *stacks;
    struct reader *reader; /* or NULL */
    struct evidence *evidence;
    bool registered;    /* by itself, rather than adopted */
    bool record_mapped; /* as seen in its memory; an exec ends that */
    bool gone;
    bool is_locked;         /* a read of its memory would not return */
    bool had_front;         /* it has spoken for a pool of processes */
    bool had_loop_in_front; /* what passed for a pool of its own was a worker of such a one */
    struct file_id stderr_file;
    struct arena memory;
    struct caveat *told; /* in `memory` */

    bool is_witness;          /* nobody asked about it: a wait has led to it */
    int64_t tied_ms;          /* when one last did */
    uint64_t circle;          /* the same in all the processes that are looked at together */
    struct round_task *round; /* in which it is being looked at; or NULL */
    struct pace pace;

    struct process *prev, *next;
};

/* Each takes over the descriptors, the reader or the target that it is given. */
struct process *process_register(pid_t pid, int pidfd, struct reader *reader,
                                 struct live_access access, const struct watch_settings *settings,
                                 const struct watch_listener *listener);
struct process *process_adopt(struct target *target, int pidfd,
                              const struct watch_settings *settings,
                              const struct watch_listener *listener);
/* NULL if it may not be read. */
struct process *process_open(pid_t pid, const struct watch_settings *settings,
                             const struct watch_listener *listener, struct error *error);
void process_destroy(struct process *process);

/* -1 where the kernel or a seccomp filter has none to give. */
int open_pidfd(pid_t pid);

/* Sets `is_locked`, under which the next three read nothing. To wait sets a fiber aside. */
void process_await_memory(struct process *process, bool may_wait);
/* Reads its record, if it has one. */
struct glance process_glance(struct process *process);
/* Lets the sources see the process as it is now, and sets `pace.has_sources`. */
void process_seek_sources(struct process *process);

/* Captures the facts. Their stacks last until the next look. `elapsed_ms` is the watched time since
 * the last. Of a process that is gone, only the hazards in its record are left. */
void process_look(struct process *process, struct snapshot *snapshot, struct look_plan plan,
                  int64_t elapsed_ms);
