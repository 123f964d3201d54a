#include "capture/runtimes/runtime.h"

#include <utlist.h>

struct runtime_thread *view_thread(const struct runtime_view *view, pid_t inner_tid)
{
    const struct snapshot *snapshot = view->look->snapshot;
    const struct thread *thread = snapshot_thread(snapshot, inner_tid);
    return thread ? &view->threads[thread - snapshot->threads] : NULL;
}

/* Blocking calls are built on each other, so the outermost is the one that the program made. */
const struct blocking_call *blocking_call_in(const struct blocking_call *calls,
                                             const struct stack *stack)
{
    const struct blocking_call *found = NULL;
    for (size_t i = 0; i < stack->depth && stack->frames[i].library; i++) {
        const struct blocking_call *call = calls;
        while (call->pattern && !matches(stack->frames[i].function, call->pattern))
            call++;
        if (call->pattern && call->kind == WAIT_NONE)
            break;
        if (call->pattern)
            found = call;
    }
    return found;
}

/* What a loop takes and then puts back is a spare connection or the like, and no waiting work. A
 * loop that also marks tasks as done only adds new ones, as a crawler does. */
const struct queue_call *loop_take_of_work(const struct queue_call *calls, size_t count)
{
    FOR_EACH(take, calls, count) {
        bool gives = false, ends = false;
        FOR_EACH(call, calls, count) {
            gives |= call->queue == take->queue && call->kind == QUEUE_GIVE;
            ends |= call->queue == take->queue && call->kind == QUEUE_END_TASK;
        }
        if (take->kind == QUEUE_TAKE && (ends || !gives))
            return take;
    }
    return NULL;
}

struct work_queue *view_queue(struct runtime_view *view, uint64_t address, bool *is_new)
{
    struct work_queue *queue;
    LL_SEARCH_SCALAR(view->queues, queue, address, address);
    *is_new = !queue;
    if (!queue) {
        queue = ARENA_NEW(&view->look->snapshot->arena, struct work_queue);
        *queue = (struct work_queue){.address = address, .length = QUEUE_UNKNOWN};
        LL_PREPEND(view->queues, queue);
    }
    return queue;
}

struct resource *view_resource(struct runtime_view *view, uint64_t id, bool *is_new)
{
    struct snapshot *snapshot = view->look->snapshot;
    struct resource *resource;
    DL_SEARCH_SCALAR(snapshot->resources, resource, id, id);
    *is_new = !resource;
    return resource ?: snapshot_add_resource(snapshot, id, NULL);
}

void view_add_holder(struct runtime_view *view, struct resource *resource, struct thread *holder)
{
    if (!resource_is_held_by(resource, holder))
        resource_add_holder(view->look->snapshot, resource, holder);
}
