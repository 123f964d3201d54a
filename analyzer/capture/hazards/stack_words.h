/* Whether two workers that idle each on an object of their own serve the same queue, told from the
 * pointers that their calls have left on the stack. */
#pragma once

#include "capture/target/target.h"
#include "facts/stack.h"
#include "record/layout.h"

/* Where the call that the frame makes returns to, in the host; 0 if the copy does not show it. */
uint64_t return_address_of(struct target *target, const struct stack_copy *copy,
                           const struct frame *frame);

/* `loop` is the frame that made the idle call, and `task` the one that made the submit. */
bool idle_calls_share_object(struct target *target, const struct latch *latch,
                             const struct frame *loop, const struct frame *task);
