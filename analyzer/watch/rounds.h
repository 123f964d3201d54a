/* One pass of the pipeline over processes that belong together: capture, judge, follow, tell. */
#pragma once

#include "judge/clocks.h"
#include "watch/process.h"
#include "watch/recording.h"

/* All the watched processes, and what is remembered of them between rounds. */
struct rounds {
    const struct watch_settings *settings;
    const struct watch_listener *listener;
    struct process *processes;
    struct id_table by_pid;      /* of struct process * */
    struct id_table by_listener; /* a pid that serves it */
    struct id_table unreadable;  /* pids that a wait has led to in vain */
    uint64_t circles;            /* so far */
    struct schedule schedule;
    struct clocks clocks;
    struct episodes episodes;
    struct recorder recorder;
};

void rounds_init(struct rounds *rounds, const struct watch_settings *settings,
                 const struct watch_listener *listener);
void rounds_deinit(struct rounds *rounds);

/* NULL if there is none. */
struct process *rounds_find(const struct rounds *rounds, pid_t pid);
void rounds_admit(struct rounds *rounds, struct process *process);
/* Reports what is left in its record, and the episodes that it had got over.
 * It is then the caller's to destroy. */
void rounds_drop(struct rounds *rounds, struct process *process);

/* Looks at the process's circle. A look that waits for a runtime is set aside, and the processes
 * then have a `round` until round_resume() or round_finish() has ended it. */
void round_start(struct rounds *rounds, struct process *process);
/* Goes on with it if its wait is over. */
void round_resume(struct process *process);
void round_finish(struct process *process);
/* What it waits for: a descriptor or -1, and a time of monotonic_ms(). */
int round_awaited_fd(const struct process *process);
int64_t round_due_ms(const struct process *process);

/* Looks at the circle now, and to the end, asking at least what `plan` does. */
struct outlook round_take(struct rounds *rounds, struct process *process, struct look_plan plan);
