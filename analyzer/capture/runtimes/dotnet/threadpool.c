#include "capture/runtimes/dotnet/threadpool.h"

enum { MAX_THREADS = 1 << 15 };

bool thread_pool_locate(struct thread_pool *thread_pool, struct clr *clr)
{
    *thread_pool = (struct thread_pool){
        .instance = clr_static_address(clr, "PortableThreadPool", "ThreadPoolInstance"),
        .work_queue = clr_static_address(clr, "ThreadPool", "s_workQueue"),
        .local_queues = clr_static_address(clr, "WorkStealingQueueList", "s_queues")
                            ?: clr_static_address(clr, "WorkStealingQueueList", "_queues"),
        .counts_at = clr_offset_in_struct(clr, "CacheLineSeparated", "counts"),
    };
    struct object instance = object_behind(&clr->heap, thread_pool->instance);
    struct object work_queue = object_behind(&clr->heap, thread_pool->work_queue);
    return thread_pool->local_queues && thread_pool->counts_at &&
           object_number(instance, "_maxThreads") > 0 &&
           object_get(object_get(instance, "_completionCounter"), "_nodes").type &&
           object_get(object_get(work_queue, "workItems"), "_head").type;
}

void thread_pool_walk(const struct thread_pool *thread_pool, struct queue_walk *walk)
{
    static const char *const SHARED[] = {"highPriorityWorkItems", "workItems",
                                         "lowPriorityWorkItems"};
    struct heap *heap = &walk->clr->heap;
    struct object queues = object_behind(heap, thread_pool->work_queue);
    FOR_EACH(name, SHARED, COUNT_OF(SHARED))
        walk_collection(walk, object_get(queues, *name));

    struct object assignable = object_get(queues, "_assignableWorkItemQueues");
    for (uint32_t i = 0, count = object_length(assignable); i < MIN(count, MAX_THREADS); i++)
        walk_collection(walk, object_element(assignable, i));
    struct object locals = object_behind(heap, thread_pool->local_queues);
    for (uint32_t i = 0, count = object_length(locals); i < MIN(count, MAX_THREADS); i++)
        walk_local_queue(walk, object_element(locals, i));
}

/* Each worker counts in a node of its own, in a ring. */
static uint64_t count_completed(struct object instance)
{
    struct object counter = object_get(instance, "_completionCounter");
    struct object first = object_get(counter, "_nodes"), node = object_get(first, "_next");
    uint64_t count = object_number(counter, "_overflowCount");
    for (int i = 0; node.type && node.address != first.address && i < MAX_THREADS; i++) {
        count += (uint32_t)object_number(node, "_count");
        node = object_get(node, "_next");
    }
    return count;
}

void thread_pool_describe(const struct thread_pool *thread_pool, struct heap *heap,
                          struct work_queue *queue, int64_t length)
{
    struct object instance = object_behind(heap, thread_pool->instance);
    struct {
        int16_t working, existing, goal;
    } counts; /* PortableThreadPool.ThreadCounts */
    if (!target_read(heap->target,
                     object_field_address(instance, "_separated") + thread_pool->counts_at, &counts,
                     sizeof counts))
        return;
    int64_t maximum = object_number(instance, "_maxThreads");
    queue->max_workers = maximum < INT16_MAX ? (int)MAX(maximum, 0) : 0;
    queue->can_grow = counts.working < maximum;
    queue->length = length;
    queue->taken = count_completed(instance);
    /* Threads beyond the pool's goal take no work, however much is queued. */
    queue->is_exhausted =
        counts.working >= counts.existing || (length > 0 && counts.working >= counts.goal);
}
