/* Stacks in C#'s terms, from the addresses of a trace. */
#pragma once

#include "runtimes/dotnet/nettrace.h"
#include "target/target.h"

struct frame_maker {
    struct target *target; /* for its PDBs */
    const struct trace *trace;
    struct arena *arena; /* for the results */
    struct assembly *assemblies;
    struct place *places;
};

void frame_maker_deinit(struct frame_maker *maker);

const struct stack *frames_of_sample(struct frame_maker *maker, const struct trace_sample *sample);
