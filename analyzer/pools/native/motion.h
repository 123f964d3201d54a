/* Tells a worker that gets on with its work from one that only polls, by comparing looks. */
#pragma once

#include "pools/source.h"

enum { REMEMBERED_SITES = 4 };

struct motion {
    uint64_t moves; /* times that it has been seen to get on */
    uint8_t recent; /* a bit for each of the last looks, set if it had */

    /* At the last look. */
    bool seen, waited, timed;
    uint64_t wakeups;

    /* Since its waits have all had timeouts. */
    int64_t timed_since_ms, longest_timeout_ms, shortest_timeout_ms;
    uint64_t wakeups_before;
    unsigned rewaits; /* looks that found it back in one */
    struct {
        uint64_t sp, pointers;
    } sleeps[REMEMBERED_SITES];
};

/* Takes in this look, and gives a poller `wait.repeats`. `self` is the thread's pthread_t, or 0. */
void motion_observe(struct motion *motion, struct look_context *look, struct thread *thread,
                    uint64_t self);

/* From outside, a loop of nothing but sleeps may as well be a long task that paces itself. */
bool motion_may_be_pacing(const struct motion *motion);

/* It keeps getting on, so it counts as running even if a look catches it in a wait. */
bool motion_is_steady(const struct motion *motion);
