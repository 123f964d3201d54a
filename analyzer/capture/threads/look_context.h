/* What every stage of the analysis is given for one look at one process. */
#pragma once

#include "base/id_table.h"
#include "capture/stacks/stacks.h"

/* Threads come inspected, with `still_ms` set and `wait` as far as the system call tells. They have
 * no stacks yet. */
struct look_context {
    struct target *target;
    struct stacks *stacks;
    struct snapshot *snapshot;
    /* The budget. Somebody is waiting for the answer, so the look may take longer and show more.
     * Otherwise it is one of several a second, and a healthy host must not feel it. This never
     * changes which evidence counts. */
    bool thorough;
    /* Something shows a sign of trouble, so coroutines and links are wanted. Reading them takes
     * time in proportion to their number, which a healthy process is spared. */
    bool goes_deep;
    int64_t budget_us;   /* of time in the sandbox */
    struct dry_run *dry; /* the sandbox of this look, for sources */
    int64_t stall_ms;    /* how long a pool must stand still before it is a finding */
};

/* Threads that only seem to be a pool may also only seem to be idle. */
static inline bool may_be_blocked(const struct thread *thread)
{
    return thread->activity != ACTIVITY_IDLE || (thread->pool && thread->pool->tentative);
}

/* The thread's native stack, unwound on first use; that also sharpens its `wait`. May be NULL. */
const struct stack *look_stack(struct look_context *look, struct thread *thread);
/* The same, for many threads in turn. Of those that wait at one site, only the first is read, and
 * its stack is kept in `stacks`, which is empty at first. */
void look_stack_among(struct look_context *look, struct thread *thread, struct id_table *stacks);
