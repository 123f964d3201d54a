/* The workers of a pool wait in the same few places. A stack that has the same return addresses at
 * the same heights as one that was unwound before is that stack again. */
#pragma once

#include "capture/stacks/trace.h"

void patterns_learn(struct sites *sites, const struct trace *trace);
/* Sets `trace` if the stack at `registers` is a known one. */
bool patterns_match(struct sites *sites, struct stack_memory *stack,
                    const struct registers *registers, bool from_hook, struct trace *trace);
