/* Whether two workers that idle each on an object of their own serve the same queue, told from the
 * pointers that their calls have left on the stack. */
#pragma once

#include "model/stack.h"
#include "record/layout.h"
#include "target/target.h"

struct stack_words {
    const uint64_t *words; /* innermost first */
    size_t count;
};

/* What belongs to the calls that `frame` has made; nothing if its return address is not found. */
struct stack_words words_below(struct target *target, const struct stack_copy *copy,
                               const struct frame *frame);

/* `spare` and `waiter` are from the same idle call, and `submit` from the waiter's submit. */
bool idle_calls_share_object(struct target *target, struct stack_words spare,
                             struct stack_words waiter, struct stack_words submit);
