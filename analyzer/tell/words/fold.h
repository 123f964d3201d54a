/* Fewer frames and fewer stacks, that still tell the story. */
#pragma once

#include "judge/finding.h"

/* A frame worth showing, and what was left out between it and the next row. */
struct row {
    const struct frame *frame;
    bool guilty;
    size_t repeats, period; /* it ends a run of `period` frames that came `repeats` more times */
    size_t skipped;         /* library frames */
};

struct folded {
    struct row *rows;
    size_t count;
};

/* Equal for frames that are shown alike. */
uint64_t hash_frame(uint64_t hash, const struct frame *frame);

/* Without recursion, and without the library frames that say nothing new. */
struct folded fold_stack(struct arena *arena, const struct stack *stack);
/* A row for every frame. */
struct folded unfolded_stack(struct arena *arena, const struct stack *stack);

/* A shallow copy whose waiters are merged where they would be shown alike. Each place where a
 * party's threads wait comes once before any comes again. */
const struct finding *fold_finding(struct arena *arena, const struct finding *finding);

/* "lock_table (db.c:9) < lookup < handle": the culprit and its callers, in one line. */
const char *say_call_chain(struct arena *arena, const struct stack *stack, size_t callers);
/* The culprit, or in code that is not the user's the nearest frames that have names; or "". */
const char *say_named_site(struct arena *arena, const struct stack *stack);
/* "... 3 library frames"; "" if the row has nothing left out after it. */
const char *say_left_out(struct arena *arena, const struct row *row);
