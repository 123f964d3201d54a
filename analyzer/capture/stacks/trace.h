/* Walks a stack from registers to the sites of its frames. */
#pragma once

#include "capture/stacks/sites.h"

/* Of a deeper stack, the middle is left out. */
enum { INNER_FRAMES = 192, OUTER_FRAMES = 64 };

enum trace_end {
    TRACE_COMPLETE, /* at the outermost frame */
    TRACE_FOREIGN,  /* in code that has no unwind rules, such as a JIT compiler's */
    TRACE_BROKEN,
};

struct trace {
    struct site *sites[INNER_FRAMES + OUTER_FRAMES]; /* the outer ones in a ring */
    uint64_t return_slots[INNER_FRAMES];             /* of each inner frame but the first */
    uint64_t first_sp;                               /* as it was given */
    size_t depth;                                    /* with those left out */
    size_t first_guessed;                            /* SIZE_MAX if none is */
    enum trace_end end;
    bool is_inexact; /* for want of a link register, a frame may be missing or misplaced */
    bool from_hook;  /* it begins in the caller of a hook */
    uint64_t hook;   /* the start of that hook, if its call does not tell; or 0 */
    struct registers *registers; /* if not NULL, gets those of each frame, parallel to `sites` */
};

/* Where in `sites` a frame is, if it is kept. */
size_t trace_slot(size_t index);
/* NULL if the frame is beyond the trace or left out. */
struct site *trace_site(const struct trace *trace, size_t index);

/* The start of the hook that the innermost call went through, or 0; and the index of its caller. */
uint64_t trace_innermost_hook(const struct trace *trace, size_t *caller);

/* The pc of `registers` lies inside the instruction that the innermost frame executes. */
void trace_stack(struct sites *sites, struct stack_memory *stack, struct registers registers,
                 struct trace *trace);
