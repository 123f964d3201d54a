/* Keeps one copy of each text and of each stack. */
#pragma once

#include "base/arena.h"
#include "facts/stack.h"

struct store {
    struct arena arena;
    struct stored_text *texts;
    struct stored_stack *stacks;
    size_t stack_bytes;
};

void store_init(struct store *store);
void store_deinit(struct store *store);

/* NULL and "" become NULL. */
const char *store_text(struct store *store, const char *text);
/* The texts of the frames must be stored ones, and live as long. NULL if the stack is empty. */
const struct stack *store_stack(struct store *store, struct stack stack);
