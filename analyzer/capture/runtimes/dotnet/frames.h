/* Stacks in C#'s terms, from the addresses of a trace. */
#pragma once

#include "capture/runtimes/dotnet/clr.h"
#include "capture/runtimes/dotnet/permits.h"

struct frame_maker {
    struct clr *clr;
    const struct nettrace *trace;
    struct arena *arena; /* for the results */
    struct id_table places;
};

void frame_maker_init(struct frame_maker *maker, struct clr *clr, const struct nettrace *trace,
                      struct arena *arena);
void frame_maker_deinit(struct frame_maker *maker);

enum { MAX_OUTER_METHODS = 3 };

struct sampled_stack {
    struct stack stack;
    /* The program's outermost methods on it, from the outside in. */
    struct definition outer_methods[MAX_OUTER_METHODS];
    struct permits permits;
};

/* `sp` is that of the thread, or 0. It serves to find the frames that a deep sample lacks. */
struct sampled_stack *frames_of_sample(struct frame_maker *maker, const struct trace_sample *sample,
                                       uint64_t sp);
