/* Feeds the rule for progress (progress.h) with what the kernel, the record and a thread's stack
 * show. Every thread of the kernel's is followed in this way, unless a runtime knows better. */
#pragma once

#include "capture/target/target.h"
#include "capture/threads/progress.h"
#include "record/layout.h"

enum { REMEMBERED_WAITS = 4 };

struct native_progress {
    struct progress rule;
    bool polls;       /* since it last did work, it has gone from one timed wait to the next */
    bool will_rewait; /* if it is caught running, it is likely to be back in its wait at once */

    /* What the source of its pool knows of the wait that it is in. */
    bool is_idle;  /* it waits for work, so a wake brings a task */
    bool is_paced; /* its timeouts are the steps of a task that ends by itself */

    int64_t now_ms;
    uint64_t wakeups, run_ns;
    uint64_t task_mark, attempt;
    struct call_counts calls;
    uint64_t tasks_returned;
    uint64_t futex; /* of its last wait; or 0 */
    uint32_t futex_value;
    bool passes_lock;
    /* Since it last did work: where it has waited, and a hash of what its stack referred to. */
    struct remembered_wait {
        uint64_t sp, pointers;
        bool is_sure;
    } waits[REMEMBERED_WAITS];
};

/* `wakeups` are those since the last look. `slot` is NULL if the thread is not recorded. */
void native_progress_observe(struct native_progress *progress, struct target *target,
                             const struct thread *thread, const struct slot *slot, uint64_t wakeups,
                             int64_t elapsed_ms);

/* Since it was inspected. What has been read of it meanwhile may be torn. */
bool thread_has_woken(struct target *target, const struct thread *thread);
