/* Gets a trace out of a thread, by whichever registers are to be had. */
#pragma once

#include "capture/stacks/trace.h"

struct tracer {
    struct sites sites;
    struct stack_memory memory;
    struct trace trace; /* the result of each call below */
};

/* Without stopping the thread. False if it runs, or would not keep still while it was read. */
bool tracer_peek(struct tracer *tracer, const struct thread *thread);
/* From all its registers. False if the target does not give them. */
bool tracer_capture(struct tracer *tracer, const struct thread *thread);
/* From these registers, on the copy of the stack as far as that goes, and then on the stack. */
void tracer_unwind(struct tracer *tracer, struct registers registers, struct code copy);
/* From a copy that begins at the frame of a hook. */
void tracer_read_copy(struct tracer *tracer, struct code copy);
