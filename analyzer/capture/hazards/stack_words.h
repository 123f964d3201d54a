/* Whether two workers that idle each on an object of their own serve the same queue, told from the
 * pointers that their calls have left on the stack. */
#pragma once

#include "capture/target/target.h"
#include "facts/stack.h"
#include "record/layout.h"

/* `loop` is the frame that made the idle call, and `task` the one that made the submit. */
bool idle_calls_share_object(struct target *target, const struct latch *latch,
                             const struct frame *loop, const struct frame *task);
