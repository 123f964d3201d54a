#include "capture/hazards/call_paths.h"

#include <string.h>

struct call_path call_path_of(struct look_context *look, const struct stack *stack)
{
    size_t depth = stack ? stack->depth : 0;
    struct call_path path = {.calls = ARENA_ARRAY(&look->snapshot->arena, struct path_call, depth)};
    for (size_t i = depth; i--;) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->inlined || !path.length)
            path.calls[path.length++] =
                (struct path_call){frame, .function = stacks_entry_of(look->stacks, frame)};
        path.calls[path.length - 1].has_user_code |= !frame->library;
    }
    return path;
}

bool calls_share_module(const struct path_call *a, const struct path_call *b)
{
    return a->frame->module && b->frame->module && strcmp(a->frame->module, b->frame->module) == 0;
}

bool calls_share_function(const struct path_call *a, const struct path_call *b)
{
    return calls_share_module(a, b) && a->function == b->function &&
           (a->function || a->frame->offset == b->frame->offset);
}

size_t call_paths_shared(struct call_path a, struct call_path b)
{
    size_t count = 0;
    while (count < a.length && count < b.length &&
           calls_share_function(&a.calls[count], &b.calls[count]))
        count++;
    return count;
}

bool call_paths_leave_alike(struct call_path a, struct call_path b, size_t index)
{
    return a.calls[index].frame->offset == b.calls[index].frame->offset;
}
