#include "capture/stacks/store.h"

#include "base/hash.h"
#include "base/macros.h"

#include <uthash.h>

struct stored_text {
    UT_hash_handle hh;
    char text[];
};

struct stored_stack {
    uint64_t hash;
    struct stack stack;
    UT_hash_handle hh;
    struct frame frames[];
};

void store_init(struct store *store)
{
    *store = (struct store){0};
    arena_init(&store->arena);
}

void store_deinit(struct store *store)
{
    HASH_CLEAR(hh, store->texts);
    HASH_CLEAR(hh, store->stacks);
    arena_deinit(&store->arena);
}

const char *store_text(struct store *store, const char *text)
{
    if (!text || !*text)
        return NULL;
    size_t length = strlen(text);
    struct stored_text *stored;
    HASH_FIND(hh, store->texts, text, length, stored);
    if (!stored) {
        stored = arena_alloc(&store->arena, 1, sizeof *stored + length + 1);
        memcpy(stored->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, store->texts, stored->text, length, stored);
    }
    return stored->text;
}

static size_t count_guessed(const struct stack *stack)
{
    size_t count = 0;
    FOR_EACH(frame, stack->frames, stack->depth)
        count += frame->guessed;
    return count;
}

const struct stack *store_stack(struct store *store, struct stack stack)
{
    if (!stack.depth)
        return NULL;
    struct stored_stack *stored;
    uint64_t hash = hash_number(stack_hash(&stack), count_guessed(&stack));
    for (;; hash++) { /* the same code in two modules collides */
        HASH_FIND(hh, store->stacks, &hash, sizeof hash, stored);
        if (!stored)
            break;
        if (stack_equal(&stored->stack, &stack))
            return &stored->stack;
    }
    size_t bytes = stack.depth * sizeof *stack.frames;
    stored = arena_alloc(&store->arena, 1, sizeof *stored + bytes);
    store->stack_bytes += sizeof *stored + bytes;
    stored->hash = hash;
    stored->stack = (struct stack){memcpy(stored->frames, stack.frames, bytes), stack.depth};
    HASH_ADD(hh, store->stacks, hash, sizeof hash, stored);
    return &stored->stack;
}
