#include "facts/stack.h"

#include "base/hash.h"
#include "base/macros.h"

static size_t depth_of(const struct stack *stack)
{
    return stack ? stack->depth : 0;
}

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

const struct frame *stack_culprit(const struct stack *stack)
{
    if (!depth_of(stack))
        return NULL;
    FOR_EACH(frame, stack->frames, stack->depth)
        if (!frame->library)
            return frame;
    /* All library code: the caller of the module that does the waiting says the most. */
    FOR_EACH(frame, stack->frames, stack->depth)
        if (!same_text(frame->module, stack->frames->module))
            return frame;
    return stack->frames;
}

const struct frame *stack_find(const struct stack *stack, const char *fragment)
{
    for (size_t i = 0; i < depth_of(stack); i++)
        if (stack->frames[i].function && strstr(stack->frames[i].function, fragment))
            return &stack->frames[i];
    return NULL;
}

const struct stack *stack_copy(struct arena *arena, const struct stack *stack)
{
    if (!stack)
        return NULL;
    struct frame *frames = ARENA_ARRAY(arena, struct frame, stack->depth);
    for (size_t i = 0; i < stack->depth; i++) {
        struct frame *frame = &frames[i];
        *frame = stack->frames[i];
        frame->function = arena_strdup(arena, frame->function);
        frame->file = arena_strdup(arena, frame->file);
        frame->module = arena_strdup(arena, frame->module);
        frame->build_id = arena_strdup(arena, frame->build_id);
    }
    struct stack *copy = ARENA_NEW(arena, struct stack);
    *copy = (struct stack){frames, stack->depth};
    return copy;
}

static bool frame_equal(const struct frame *a, const struct frame *b)
{
    return a->offset == b->offset && a->line == b->line && same_text(a->function, b->function) &&
           same_text(a->module, b->module) && same_text(a->file, b->file);
}

bool stack_equal(const struct stack *a, const struct stack *b)
{
    if (a == b)
        return true;
    if (depth_of(a) != depth_of(b))
        return false;
    for (size_t i = 0; i < depth_of(a); i++)
        if (!frame_equal(&a->frames[i], &b->frames[i]))
            return false;
    return true;
}

uint64_t stack_hash(const struct stack *stack)
{
    uint64_t hash = HASH_SEED;
    for (size_t i = 0; i < depth_of(stack); i++) {
        const struct frame *frame = &stack->frames[i];
        hash = frame->offset ? hash_number(hash, frame->offset)
                             : hash_number(hash_text(hash, frame->function), frame->line);
    }
    return hash;
}
