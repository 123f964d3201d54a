#include "capture/runtimes/runtime.h"

#include <utlist.h>

struct runtime_thread *view_thread(const struct runtime_view *view, pid_t inner_tid)
{
    const struct snapshot *snapshot = view->look->snapshot;
    const struct thread *thread = snapshot_thread(snapshot, inner_tid);
    return thread ? &view->threads[thread - snapshot->threads] : NULL;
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
