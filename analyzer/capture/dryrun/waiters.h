/* The threads whose waits an experiment tries to end. A run wakes some of them; those are resumed,
 * to see whether they really get out, and may wake others in turn. */
#pragma once

#include "capture/dryrun/release.h"
#include "capture/dryrun/touches.h"

enum { MOST_TASKS = 1 << 20, MOST_RESUMED = 64 };

struct tried_waiter {
    struct thread *thread;
    struct waited_on waited;
    bool polls;         /* so it may get out though nothing wakes it */
    bool was_timed_out; /* to see whether it does */
    bool is_restless;   /* see find_restless() */
    bool is_alone;      /* on its futex, so a wake of that is meant for it, and is no broadcast */
    bool is_explained;
    bool was_resumed; /* and got out */

    /* Since memory was last reset. */
    bool has_run;
    enum touch touch;
    bool is_doubtful, by_loop;
    struct release cause;
    struct guest_thread latest; /* if it has been resumed and waits again; else its tid is 0 */
    uint64_t latest_futex;
};

struct experiment {
    struct dry_run *dry;
    struct tried_waiter *waiters;
    size_t count, resumed;
    unsigned copies; /* of the host's memory that were given up, as they were torn */
    struct releases found;
    struct id_table sites;
    struct guest *helper; /* the worker that runs the queue; or NULL */
};

void waiters_list(struct experiment *experiment);

/* Lets the timed waits expire that have not yet, to see which of them end by themselves. */
void waiters_find_pollers(struct experiment *experiment);

/* Puts the sandbox's memory, and the waiters, back as they were. */
void waiters_reset(struct experiment *experiment);

void waiters_add_release(struct experiment *experiment, struct tried_waiter *waiter,
                         bool is_proven);

/* Marks whoever the run has woken. */
void waiters_note_effects(struct experiment *experiment, const struct run_result *result,
                          struct release cause);

/* The same, and then resumes them, and whoever they wake, and so on. What is owed to a queue is
 * left until its tasks have run. */
void waiters_follow_run(struct experiment *experiment, const struct run_result *result,
                        struct release cause);

/* After a run that was cut short: where a great many workers of one pool were released from one
 * place and none stayed, infers that the others there would be. */
void waiters_extrapolate(struct experiment *experiment, struct release cause);

/* The control of the experiment: resumes those that got out once more, with no task run first. */
void waiters_confirm(struct experiment *experiment);

/* The first reason stays. */
static inline void experiment_doubt(struct experiment *experiment, const char *reason)
{
    experiment->found.doubt = experiment->found.doubt ?: reason;
}

static inline bool is_blocked_worker(const struct thread *thread)
{
    return thread->dispatch && thread->activity == ACTIVITY_BLOCKED;
}
