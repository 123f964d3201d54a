#include "runtimes/jvm/queues.h"

#include "base/clock.h"
#include "base/macros.h"

enum { MAX_FORK_JOIN_QUEUES = 1 << 16, NS_PER_US = 1000 };

static struct object fork_join_queues(struct object pool)
{
    struct object queues = object_get(pool, "queues");
    return queues.type ? queues : object_get(pool, "workQueues");
}

static struct backlog measure_fork_join(struct object queues)
{
    struct backlog backlog = {0};
    uint32_t count = object_length(queues);
    for (uint32_t i = 0; i < MIN(count, MAX_FORK_JOIN_QUEUES); i++) {
        struct object queue = object_element(queues, i);
        uint32_t top = object_number(queue, "top"), base = object_number(queue, "base");
        backlog.due += MAX((int32_t)(top - base), 0);
        /* Queues at even places hold submissions, and to submit is no progress. */
        backlog.movement += (uint64_t)base + (i % 2 ? top : 0);
    }
    return backlog;
}

/* The tasks are a binary heap by time, so none below one that is not due is due either. */
static void count_due(struct object tasks, uint64_t index, uint64_t size, int64_t now_ns,
                      struct backlog *backlog)
{
    if (index >= size || backlog->due >= MAX_FOLLOWED_TASKS)
        return;
    struct object task = object_element(tasks, index);
    if (!object_field_address(task, "time") || object_number(task, "time") > now_ns) {
        backlog->has_later = true;
        return;
    }
    backlog->due++;
    count_due(tasks, 2 * index + 1, size, now_ns, backlog);
    count_due(tasks, 2 * index + 2, size, now_ns, backlog);
}

static struct backlog measure_delayed(struct object queue)
{
    struct backlog backlog = {0};
    uint32_t size = object_number(queue, "size");
    if (size && !target_is_live(queue.heap->target))
        return (struct backlog){.due = QUEUE_UNKNOWN, .has_later = true};
    count_due(object_get(queue, "queue"), 0, size, monotonic_us() * NS_PER_US, &backlog);
    return backlog;
}

static int64_t length_of(struct object queue)
{
    if (object_is(queue, "java/util/concurrent/LinkedBlockingQueue"))
        return MAX(object_number(object_get(queue, "count"), "value"), 0);
    if (object_is(queue, "java/util/concurrent/@(ArrayBlockingQueue|LinkedBlockingDeque)"))
        return MAX(object_number(queue, "count"), 0);
    if (object_is(queue, "java/util/concurrent/PriorityBlockingQueue"))
        return MAX(object_number(queue, "size"), 0);
    return object_is(queue, "java/util/concurrent/SynchronousQueue") ? 0 : QUEUE_UNKNOWN;
}

struct backlog queues_measure(struct object executor)
{
    struct object queue = object_get(executor, "workQueue");
    if (!queue.type)
        return measure_fork_join(fork_join_queues(executor));
    if (object_is(queue, "*$DelayedWorkQueue"))
        return measure_delayed(queue);
    return (struct backlog){.due = length_of(queue)};
}

static bool is_cancelled(struct object task)
{
    return object_is(task, "java/util/concurrent/FutureTask") && object_number(task, "state") != 0;
}

int64_t queues_count_cancelled(struct object executor)
{
    enum { MAX_COUNTED = 1024 };
    struct object queue = object_get(executor, "workQueue"), ring = object_get(queue, "items");
    struct object node = object_get(object_get(queue, "head"), "next");
    uint32_t first = object_number(queue, "takeIndex"), size = object_length(ring), count = 0;
    for (; count < MAX_COUNTED; count++, node = object_get(node, "next"))
        if (!is_cancelled(size ? object_element(ring, (first + count) % size)
                               : object_get(node, "item")))
            break;
    return count;
}

static void follow_nodes(struct object node, struct reach *reach, void *origin)
{
    for (int i = 0; node.type && i < MAX_FOLLOWED_TASKS; i++, node = object_get(node, "next"))
        reach_from(reach, object_get(node, "item"), origin);
}

/* Every one of these queues clears the slot of a task that it hands out. */
void queues_follow(struct object executor, struct reach *reach, void *origin)
{
    struct object queue = object_get(executor, "workQueue"), queues = fork_join_queues(executor);
    follow_nodes(object_get(queue, "head"), reach, origin);
    follow_nodes(object_get(queue, "first"), reach, origin);
    reach_from(reach, object_get(queue, "items"), origin);
    reach_from(reach, object_get(queue, "queue"), origin);
    uint32_t count = object_length(queues);
    for (uint32_t i = 0; i < MIN(count, MAX_FORK_JOIN_QUEUES); i++)
        reach_from(reach, object_get(object_element(queues, i), "array"), origin);
}
