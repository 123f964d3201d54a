#include "capture/runtimes/jvm/queues.h"

#include "base/clock.h"
#include "capture/runtimes/managed/reach.h"

#include <time.h>

enum {
    MAX_FORK_JOIN_QUEUES = 1 << 16,
    MAX_SCANNED_SLOTS = 1 << 14,
    NS_PER_US = 1000,
    NS_PER_S = 1000000000
};

static struct object first_field(struct object object, const char *const *names)
{
    struct object found = object_at(object.heap, 0);
    for (; *names && !found.type; names++)
        found = object_get(object, *names);
    return found;
}

#define FIRST_FIELD(object, ...) first_field(object, (const char *const[]){__VA_ARGS__, NULL})

static struct object fork_join_queues(struct object pool)
{
    return object_is(pool, "java/util/concurrent/ForkJoinPool")
               ? FIRST_FIELD(pool, "queues", "workQueues")
               : object_at(pool.heap, 0);
}

static int64_t fork_join_length(struct object queue)
{
    uint32_t top = object_number(queue, "top"), base = object_number(queue, "base");
    return MAX((int32_t)(top - base), 0);
}

/* The tasks are a binary heap by time, so none below one that is not due is due either. */
static void count_due(struct object tasks, uint64_t index, uint64_t size, int64_t now_ns,
                      struct work_queue *queue)
{
    queue->is_longer = queue->length >= MAX_FOLLOWED_TASKS;
    if (index >= size || queue->is_longer)
        return;
    struct object task = object_element(tasks, index);
    int64_t due_ns = object_field_address(task, "time") ? object_number(task, "time") : now_ns + 1;
    if (due_ns > now_ns) {
        queue->has_later_tasks |= due_ns < now_ns + (int64_t)ENDLESS_TIMEOUT_S * NS_PER_S;
        return;
    }
    queue->length++;
    count_due(tasks, 2 * index + 1, size, now_ns, queue);
    count_due(tasks, 2 * index + 2, size, now_ns, queue);
}

static void measure_delayed(struct object object, struct work_queue *queue)
{
    uint32_t size = object_number(object, "size");
    queue->has_later_tasks = size && !target_is_live(object.heap->target);
    queue->length = queue->has_later_tasks ? QUEUE_UNKNOWN : 0;
    if (!queue->has_later_tasks)
        count_due(object_get(object, "queue"), 0, size, monotonic_us() * NS_PER_US, queue);
}

/* A periodic task is queued again before it runs, so the first that is due may be the running one.
 */
static void measure_timer(struct object object, struct work_queue *queue)
{
    enum { SCHEDULED = 1, MS_PER_S = 1000 };
    struct object tasks = object_get(object, "queue");
    int64_t size = object_number(object, "size"), now_s = time(NULL), periodic = 0;
    for (int64_t i = 1; i <= MIN(size, MAX_SCANNED_SLOTS); i++) {
        struct object task = object_element(tasks, i);
        int64_t due_s = object_number(task, "nextExecutionTime") / MS_PER_S;
        queue->has_later_tasks |= due_s < now_s + ENDLESS_TIMEOUT_S;
        if (due_s < now_s && object_number(task, "state") == SCHEDULED)
            queue->length += !object_number(task, "period") || periodic++;
    }
    if (size && !target_is_live(object.heap->target))
        queue->length = QUEUE_UNKNOWN;
}

/* A number, or an AtomicInteger or AtomicLong. QUEUE_UNKNOWN if there is no such field. */
static int64_t read_counter(struct object object, const char *name)
{
    if (!object_field_address(object, name))
        return QUEUE_UNKNOWN;
    struct object atomic = object_get(object, name);
    return MAX(atomic.type ? object_number(atomic, "value") : object_number(object, name), 0);
}

static struct object first_node(struct object queue)
{
    struct object node = FIRST_FIELD(queue, "head", "first");
    return object_field_address(node, "item") ? node : object_at(queue.heap, 0);
}

/* A node that has been taken out links to itself. */
static struct object next_node(struct object node)
{
    struct object next = object_get(node, "next");
    return next.address == node.address ? object_at(node.heap, 0) : next;
}

static void measure_plain(struct object object, struct work_queue *queue)
{
    static const char *const COUNTERS[] = {"count", "size", "_size"};
    FOR_EACH(name, COUNTERS, COUNT_OF(COUNTERS))
        if ((queue->length = read_counter(object, *name)) != QUEUE_UNKNOWN)
            return;
    /* Lock-free rings count what was put and taken. Those that can grow count in twos. */
    int64_t taken = read_counter(object, "consumerIndex"),
            put = read_counter(object, "producerIndex");
    if (taken != QUEUE_UNKNOWN && put != QUEUE_UNKNOWN) {
        queue->length =
            MAX(put - taken, 0) / (object_field_address(object, "producerMask") ? 2 : 1);
        return;
    }
    struct object node = first_node(object);
    queue->length = node.type || object_field_address(object, "head") ? 0 : QUEUE_UNKNOWN;
    for (int i = 0; node.type && i < MAX_FOLLOWED_TASKS; i++, node = next_node(node))
        queue->length += object_get(node, "item").type != NULL;
    queue->is_longer = node.type != NULL;
}

static bool is_cancelled(struct object task)
{
    return object_is(task, "java/util/concurrent/FutureTask") && object_number(task, "state") != 0;
}

/* A cancelled task stays queued until a worker drops it. Counts those before the first live one. */
static int64_t count_cancelled(struct object object)
{
    enum { MAX_COUNTED = 1024 };
    struct object tasks[MAX_COUNTED];
    if (!queue_tasks(object, tasks, 1) || !is_cancelled(tasks[0]))
        return 0;
    size_t count = queue_tasks(object, tasks, MAX_COUNTED), cancelled = 0;
    while (cancelled < count && is_cancelled(tasks[cancelled]))
        cancelled++;
    return (int64_t)cancelled;
}

void queue_measure(struct object object, struct work_queue *queue)
{
    struct object queues = fork_join_queues(object);
    queue->length = 0;
    if (queues.type) {
        for (uint32_t i = 0, count = object_length(queues); i < MIN(count, MAX_FORK_JOIN_QUEUES);
             i++)
            queue->length += fork_join_length(object_element(queues, i));
    } else if (object_is(object, "*$DelayedWorkQueue")) {
        measure_delayed(object, queue);
    } else if (object_is(object, "java/util/TaskQueue")) {
        measure_timer(object, queue);
    } else if (object_is(object, "java/util/concurrent/DelayQueue")) {
        /* Only the program's own code can tell which of its items are due. */
        queue->has_later_tasks = object_number(object_get(object, "q"), "size") > 0;
    } else if (!object_is(object, "java/util/concurrent/SynchronousQueue")) {
        measure_plain(object, queue);
        if (queue->length > 0)
            queue->length -= MIN(count_cancelled(object), queue->length);
    }
}

/* Every one of these queues clears the slot of a task that it hands out. */
static size_t tasks_in_ring(struct object ring, uint64_t first, struct object *tasks, size_t limit)
{
    uint32_t size = object_length(ring);
    size_t count = 0;
    for (uint32_t i = 0; i < MIN(size, MAX_SCANNED_SLOTS) && count < limit; i++) {
        tasks[count] = object_element(ring, (first + i) % size);
        count += tasks[count].type != NULL;
    }
    return count;
}

size_t queue_tasks(struct object object, struct object *tasks, size_t limit)
{
    struct object queues = fork_join_queues(object), node = first_node(object);
    size_t count = 0;
    for (uint32_t i = 0, length = object_length(queues); i < MIN(length, MAX_FORK_JOIN_QUEUES);
         i++) {
        struct object queue = object_element(queues, i);
        count += tasks_in_ring(object_get(queue, "array"), (uint32_t)object_number(queue, "base"),
                               tasks + count, MIN(limit - count, (size_t)fork_join_length(queue)));
    }
    for (int i = 0; node.type && count < limit && i < MAX_FOLLOWED_TASKS;
         i++, node = next_node(node)) {
        tasks[count] = object_get(node, "item");
        count += tasks[count].type != NULL;
    }
    struct object ring =
        FIRST_FIELD(object, "items", "queue", "_elements", "consumerBuffer", "buffer");
    if (object_is(ring, "java/util/concurrent/atomic/AtomicReferenceArray"))
        ring = object_get(ring, "array");
    return count + tasks_in_ring(ring, (uint32_t)object_number(object, "takeIndex"), tasks + count,
                                 limit - count);
}

struct object task_unwrap(struct hotspot *vm, struct object task)
{
    enum { MAX_WRAPPERS = 4 };
    for (int i = 0; i < MAX_WRAPPERS; i++) {
        struct object inner = FIRST_FIELD(task, "callable", "fn", "runnable", "task");
        bool is_task = is_jdk_object(task) || hotspot_implements(vm, inner, "java/lang/Runnable") ||
                       hotspot_implements(vm, inner, "java/util/concurrent/Callable");
        if (!inner.type || !is_task)
            break;
        task = inner;
    }
    return task;
}
