/* From the sites of a trace to the frames that people see. */
#pragma once

#include "stacks/trace.h"

#include <utarray.h>

/* A trace that begins in the caller of a hook. */
struct hook_call {
    bool made;
    uint64_t hook; /* the start of the hook, if known by other means than the call; else 0 */
};

/* Appends `struct frame`s, with inlined and tail calls put back and our own hooks taken out. */
void frames_of_trace(struct sites *sites, const struct trace *trace, struct hook_call call,
                     UT_array *frames);

/* The start of the hook through which a trace's innermost call went, or 0. `after` is set to the
 * index of its caller. */
uint64_t trace_innermost_hook(const struct trace *trace, size_t *after);
