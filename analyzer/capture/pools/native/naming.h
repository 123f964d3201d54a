/* Names a native pool as its owner would. A name never decides whether there is a finding. */
#pragma once

#include "capture/pools/native/loops.h"

struct pool_label {
    char name[128];
    const char *library, *stopgap, *advice; /* constants, or NULL */
    bool is_final;                          /* it was made with debug information */
};

/* `dispatch` is 0 for threads whose loop is not known. Reading debug information is slow, so until
 * the pool is `of_interest` only symbols are used. */
void label_pool(struct pool_label *label, struct look_context *look, const struct thread *worker,
                const struct wait_site *site, uint64_t dispatch, bool of_interest);

/* From a stack that was copied earlier, and the frame of the loop in it. `worker` may be NULL. */
void label_pool_by_stack(struct pool_label *label, struct look_context *look,
                         const struct thread *worker, const struct stack *stack,
                         const struct frame *dispatcher);

/* Numbers the pools from that index on whose names are the same. */
void tell_pools_apart(struct snapshot *snapshot, size_t first);
