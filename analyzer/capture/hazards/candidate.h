/* The test of one latch that proves nothing by itself: did a worker wait for its own queue? */
#pragma once

#include "capture/hazards/call_paths.h"
#include "capture/threads/record_cache.h"

struct hazard_candidate {
    struct look_context *look;
    const struct latch *latch;
    const struct record_cache *records;
    const struct thread_record *waiter, *spare; /* NULL if they are forgotten */
    const struct stack *stacks[STACK_MOMENTS];  /* NULL where the latch has none */
    enum wait_kind wait;
};

/* For a pool that has said who its workers are, and that the task was its own. */
bool candidate_waited_for_task(const struct hazard_candidate *candidate);

/* For any other. Returns the loop's frame in the stack of the wait, or NULL if this was no hazard.
 */
const struct frame *candidate_waited_for_own_pool(const struct hazard_candidate *candidate);

/* Whether the workers all idle on one object, and not each on its own. */
bool candidate_shares_queue(const struct hazard_candidate *candidate);

/* The thread's latest wait at the same place, or NULL. */
const struct short_wait *recent_wait_at(const struct thread_record *recorded,
                                        struct wait_place like);
