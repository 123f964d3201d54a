/* Stacks as paths from the start of a thread, to see where two of them part. */
#pragma once

#include "capture/threads/look_context.h"

/* A real frame: no inlined call has one of its own. */
struct path_call {
    const struct frame *frame;
    uint64_t function;  /* where it starts in its module; 0 if unknown */
    bool has_user_code; /* it, or a call that is inlined into it at this point */
};

struct call_path {
    struct path_call *calls; /* outermost first; they last as long as the snapshot */
    size_t length;
};

struct call_path call_path_of(struct look_context *look, const struct stack *stack);

bool calls_share_function(const struct path_call *a, const struct path_call *b);
bool calls_share_module(const struct path_call *a, const struct path_call *b);

/* How many functions both paths begin with. */
size_t call_paths_shared(struct call_path a, struct call_path b);
/* Whether they leave the function at `index`, which they share, by the same instruction. */
bool call_paths_leave_alike(struct call_path a, struct call_path b, size_t index);
