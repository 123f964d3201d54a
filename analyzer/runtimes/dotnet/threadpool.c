#include "runtimes/dotnet/threadpool.h"

#include "base/hash.h"
#include "base/macros.h"

enum { MAX_THREADS = 1 << 15, MAX_SEGMENTS = 1024 };

/* PortableThreadPool.ThreadCounts. */
struct counts {
    int16_t working, existing, goal;
};

/* Counts queued items and, given a reach, follows them. */
struct census {
    const struct thread_pool *thread_pool;
    struct reach *reach;
    int64_t count;
};

bool thread_pool_locate(struct thread_pool *thread_pool, struct clr *clr)
{
    *thread_pool = (struct thread_pool){
        .clr = clr,
        .instance = clr_static_address(clr, "PortableThreadPool", "ThreadPoolInstance"),
        .work_queue = clr_static_address(clr, "ThreadPool", "s_workQueue"),
        .local_queues = clr_static_address(clr, "WorkStealingQueueList", "s_queues"),
        .counts_at = clr_offset_in_struct(clr, "CacheLineSeparated", "counts"),
        .head_at = clr_offset_in_struct(clr, "PaddedHeadAndTail", "Head"),
        .tail_at = clr_offset_in_struct(clr, "PaddedHeadAndTail", "Tail"),
    };
    if (!thread_pool->local_queues)
        thread_pool->local_queues = clr_static_address(clr, "WorkStealingQueueList", "_queues");
    struct object instance = object_behind(&clr->heap, thread_pool->instance);
    struct object work_queue = object_behind(&clr->heap, thread_pool->work_queue);
    return thread_pool->local_queues && thread_pool->counts_at && thread_pool->tail_at &&
           object_number(instance, "_maxThreads") > 0 &&
           object_get(object_get(instance, "_completionCounter"), "_nodes").type &&
           object_get(object_get(work_queue, "workItems"), "_head").type;
}

/* A ring of slots, each an item and a sequence number. */
static void count_segment(struct census *census, struct object segment)
{
    enum { SLOT_BYTES = 16 };
    const struct thread_pool *thread_pool = census->thread_pool;
    struct heap *heap = segment.heap;
    uint64_t ends = object_field_address(segment, "_headAndTail");
    uint32_t tail = heap_number(heap, ends + thread_pool->tail_at, sizeof tail);
    uint32_t head = heap_number(heap, ends + thread_pool->head_at, sizeof head);
    uint32_t mask = object_number(segment, "_slotsMask"), size = mask + 1, count = tail - head;
    /* A segment that was full once has its tail moved on by twice its size. */
    if (count > size)
        count -= 2 * size;
    if (count > size)
        return;

    uint64_t slots = object_get(segment, "_slots").address + thread_pool->clr->contract.array_items;
    for (uint32_t i = 0; census->reach && i < count && census->count + i < MAX_FOLLOWED_TASKS; i++)
        reach_from(census->reach,
                   object_behind(heap, slots + (uint64_t)((head + i) & mask) * SLOT_BYTES),
                   thread_pool->pool);
    census->count += count;
}

static void count_shared_queue(struct census *census, struct object queue)
{
    struct object segment = object_get(queue, "_head");
    for (int i = 0; segment.type && i < MAX_SEGMENTS; i++) {
        count_segment(census, segment);
        segment = object_get(segment, "_nextSegment");
    }
}

static void count_local_queue(struct census *census, struct object queue)
{
    /* A worker leaves a hole where it takes an item to run inline. In a long queue, few matter. */
    enum { SHORT_QUEUE = 256 };
    uint32_t head = object_number(queue, "m_headIndex");
    int32_t count = (int32_t)((uint32_t)object_number(queue, "m_tailIndex") - head);
    if (count <= 0)
        return;
    struct object items = object_get(queue, "m_array");
    uint32_t mask = object_number(queue, "m_mask");
    if (census->reach)
        reach_from(census->reach, items, census->thread_pool->pool);
    census->count += count;
    for (int32_t i = 0; count <= SHORT_QUEUE && i < count; i++)
        census->count -= !object_element(items, (head + i) & mask).type;
}

static int64_t take_census(const struct thread_pool *thread_pool, struct reach *reach)
{
    static const char *const SHARED[] = {"workItems", "highPriorityWorkItems",
                                         "lowPriorityWorkItems"};
    struct census census = {thread_pool, reach, 0};
    struct heap *heap = &thread_pool->clr->heap;
    struct object queues = object_behind(heap, thread_pool->work_queue);
    FOR_EACH(name, SHARED, COUNT_OF(SHARED))
        count_shared_queue(&census, object_get(queues, *name));

    struct object assignable = object_get(queues, "_assignableWorkItemQueues");
    for (uint32_t i = 0, count = object_length(assignable); i < MIN(count, MAX_THREADS); i++)
        count_shared_queue(&census, object_element(assignable, i));
    struct object locals = object_behind(heap, thread_pool->local_queues);
    for (uint32_t i = 0, count = object_length(locals); i < MIN(count, MAX_THREADS); i++)
        count_local_queue(&census, object_element(locals, i));
    return census.count;
}

void thread_pool_follow_queues(const struct thread_pool *thread_pool, struct reach *reach)
{
    take_census(thread_pool, reach);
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

static bool is_worker(const struct clr_thread *managed)
{
    return managed->in_thread_pool && !managed->thread->pool &&
           !matches(managed->thread->name, ".NET TP @(Gate|Wait)");
}

/* While the server collector's own threads work, every worker waits for them. */
static bool is_collecting(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->kernel.state == RUN_RUNNING && matches(thread->name, ".NET Server GC*"))
            return true;
    return false;
}

static struct pool *add_pool(struct snapshot *snapshot)
{
    struct pool *pool =
        snapshot_add_pool(snapshot, hash_text(HASH_SEED, THREAD_POOL_LIBRARY), THREAD_POOL_NAME);
    pool->library = THREAD_POOL_LIBRARY;
    pool->stopgap = THREAD_POOL_STOPGAP;
    return pool;
}

void thread_pool_read(struct thread_pool *thread_pool, struct snapshot *snapshot)
{
    struct heap *heap = &thread_pool->clr->heap;
    heap_trim(heap);
    thread_pool->threads = clr_threads(thread_pool->clr, snapshot, &thread_pool->thread_count);
    thread_pool->pool = NULL;
    thread_pool->task_waits = false;
    struct object instance = object_behind(heap, thread_pool->instance);
    struct counts counts;
    if (!target_read(heap->target,
                     object_field_address(instance, "_separated") + thread_pool->counts_at, &counts,
                     sizeof counts) ||
        counts.existing <= 0)
        return;

    struct pool *pool = thread_pool->pool = add_pool(snapshot);
    int64_t maximum = object_number(instance, "_maxThreads");
    pool->max_workers = maximum < INT16_MAX ? (int)MAX(maximum, 0) : 0;
    pool->can_grow = counts.working < maximum;
    pool->queued = take_census(thread_pool, NULL);
    pool->progress = count_completed(instance);

    /* Memory tells how many are at work but not which; that takes their stacks. Threads beyond
     * the pool's goal take no work, however much is queued. */
    bool saturated =
        counts.working >= counts.existing || (pool->queued > 0 && counts.working >= counts.goal);
    enum activity waiting = !saturated                ? ACTIVITY_IDLE
                            : is_collecting(snapshot) ? ACTIVITY_RUNNING
                                                      : ACTIVITY_BLOCKED;
    FOR_EACH(managed, thread_pool->threads, thread_pool->thread_count)
        if (is_worker(managed))
            pool_add_worker(pool, managed->thread,
                            managed->thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : waiting);
    thread_pool->task_waits = counts.working > pool_count(pool, ACTIVITY_RUNNING);
}
