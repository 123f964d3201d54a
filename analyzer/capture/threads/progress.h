/* The one rule for progress, in every language: has a thread done work since it was last seen?
 *
 * Work is a task that has ended, or a wait that got what it was for. A timeout is none, and nor is
 * a wake after which the thread waits for the same thing again, as most do after a broadcast.
 * Whoever knows the thread best fills in a sample, and leaves at 0 what it does not know. */
#pragma once

#include "facts/snapshot.h"

struct work_sample {
    int64_t at_ms;
    uint64_t wakeups; /* so far */
    enum activity activity;
    uint64_t task_mark; /* changes whenever it goes on to another task, or moves data */
    bool wake_is_work;  /* other evidence says so: a task has left its queue, for instance */

    /* Of its wait. */
    uint64_t place;          /* in the code */
    uint64_t attempt, epoch; /* what it waits for; attempts compare only within one epoch */
    int64_t timeout_ms;      /* at least; or NO_TIMEOUT */
    bool has_deadline;       /* `timeout_ms` is what is left, and not what the call was given */
    bool only_expires;       /* nothing else can end it, as with a sleep */
    bool timeout_is_failure; /* of its task, as when it waits for a result or a lock */
    bool has_lasted;         /* since the sample before */
};

enum worker_step {
    STEP_NONE,      /* it has not run, or that cannot be told yet */
    STEP_RETRIED,   /* it woke only to wait for the same thing again */
    STEP_TIMED_OUT, /* it gave up its task's wait */
    STEP_ADVANCED,  /* it did work */
};

/* All zeroes is a thread that has not been seen. */
struct progress {
    uint64_t count; /* of its advances: this is `thread->progress` */
    bool was_seen, has_settled, has_waited;
    struct work_sample last; /* with the last wait, also if it was caught running since */

    /* Since it last left a wait for good. */
    int retries;
    int64_t since_ms, longest_timeout_ms;
    uint64_t since_wakeups;
};

enum worker_step progress_update(struct progress *progress, const struct work_sample *now);
