/* What every stage of the analysis is given for one look at one process. */
#pragma once

#include "stacks/stacks.h"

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
    int64_t stall_ms; /* how long a pool must stand still before it is a finding */
};

/* The thread's native stack, unwound on first use; that also sharpens its `wait`. May be NULL. */
const struct stack *look_stack(struct look_context *look, struct thread *thread);
