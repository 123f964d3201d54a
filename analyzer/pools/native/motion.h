/* Tells a worker that gets on with its work from one that only polls, by comparing looks. */
#pragma once

#include "pools/source.h"

enum { REMEMBERED_SITES = 4 };

struct motion {
    uint64_t moves; /* times that it has been seen to get on */

    /* At the last look. */
    int64_t seen_ms;
    uint64_t wakeups, cpu_ns;
    struct wait wait; /* with no pointers */
    const struct stack *stack;

    /* Since its waits have all had timeouts. */
    int64_t timed_since_ms, longest_timeout_ms, shortest_timeout_ms;
    uint64_t wakeups_before;
    unsigned rewaits; /* looks that found it back in one */
    struct {
        uint64_t sp, pointers;
    } sleeps[REMEMBERED_SITES];
};

/* Takes in this look. A poller gets `wait.repeats`, and its last wait back if it is caught awake.
 * `stack_end` may be 0. */
void motion_observe(struct motion *motion, struct scene *scene, struct thread *thread,
                    uint64_t stack_end);
