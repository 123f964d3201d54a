/* Which frame a report marks. */
#pragma once

#include "model/finding.h"

/* The innermost frame of the user's own code that is more than a wrapper around a wait, such as
 * pool_wait() or Future::get(). NULL only if the stack is empty. */
const struct frame *blamed_frame(const struct stack *stack);

/* That of the cause's first group with a stack; NULL if none has one. */
const struct frame *finding_culprit(const struct finding *finding);
