/* Tells a thread that gets on with its work from one that only polls, by comparing looks. A timeout
 * is no progress, and nor is a line that is logged between two of them. */
#pragma once

#include "capture/target/target.h"
#include "record/layout.h"

enum { REMEMBERED_SLEEPS = 4 };

struct progress {
    uint64_t count; /* looks at which it had got on */
    bool polls;     /* since then it has gone from one timed wait to the next */

    /* At the last look. */
    unsigned looks;
    bool was_waiting, was_timed;
    struct call_counts calls;
    uint64_t tasks_returned;

    /* Since it last got on. */
    int64_t elapsed_ms, period_ms;
    uint64_t wakeups;
    unsigned rewaits; /* looks that found it back in a timed wait */
    struct {
        uint64_t sp, pointers;
    } sleeps[REMEMBERED_SLEEPS];
};

/* `wakeups` are those since the last look. `slot` is NULL if the thread is not recorded. */
void progress_observe(struct progress *progress, struct target *target, const struct thread *thread,
                      const struct slot *slot, uint64_t wakeups, int64_t elapsed_ms);
