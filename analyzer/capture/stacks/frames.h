/* From the sites of a trace to the frames that people see. */
#pragma once

#include "capture/stacks/trace.h"

#include <utarray.h>

/* Appends `struct frame`s, with inlined and tail calls put back and our own hooks taken out. */
void frames_of_trace(struct sites *sites, const struct trace *trace, UT_array *frames);
