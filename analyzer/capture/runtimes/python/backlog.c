#include "capture/runtimes/python/backlog.h"

#include "base/clock.h"
#include "base/macros.h"
#include "capture/runtimes/python/reach.h"

enum {
    FUTURES_SEARCHED = 100000, /* the newest items, for their futures */
    ITEMS_SEARCHED = 4096,     /* and for what they were given */
    ARGUMENT_DEPTH = 4,
    ARGUMENTS_PER_ITEM = 96,
    REST_FACTOR = 30, /* reading a queue takes at most one part in so many of the time */
};

static bool is_signal(struct py_heap *heap, py_ref object)
{
    static const char *const types[] = {"Event",     "Queue",        "_queue.SimpleQueue",
                                        "Semaphore", "Condition",    "Barrier",
                                        "Future",    "_thread.lock", "_asyncio.Future"};
    FOR_EACH(type, types, COUNT_OF(types))
        if (py_is_instance(heap, object, *type))
            return true;
    return false;
}

static void find_arguments(struct py_heap *heap, py_ref item, struct py_reach *all)
{
    py_reach_init(all, heap, ARGUMENTS_PER_ITEM);
    py_reach_add(all, item, NULL);
    PY_FOR_EACH_REACHED(at, all)
    if (at->depth < ARGUMENT_DEPTH && !is_signal(heap, at->object))
        py_reach_expand(all, at);
}

bool py_item_was_given(struct py_heap *heap, py_ref item, py_ref object)
{
    struct py_reach all;
    find_arguments(heap, item, &all);
    return py_reach_find(&all, object);
}

bool py_item_has_connection(struct py_heap *heap, py_ref item, int listener)
{
    struct py_reach all;
    struct descriptor socket;
    find_arguments(heap, item, &all);
    PY_FOR_EACH_REACHED(at, &all)
    {
        int fd = py_socket_fd(heap, at->object);
        if (fd >= 0 && target_describe_fd(heap->target, fd, &socket) &&
            socket.accepted_from == listener)
            return true;
    }
    return false;
}

void py_backlog_deinit(void *state)
{
    struct py_backlog *backlog = state;
    id_table_clear(&backlog->by_future, NULL);
    id_table_clear(&backlog->by_argument, NULL);
    *backlog = (struct py_backlog){0};
}

void py_backlog_refresh(struct py_backlog *backlog, struct py_heap *heap, py_ref queue)
{
    uint64_t position = py_queue_position(heap, queue);
    int64_t now_us = monotonic_us();
    if (position == backlog->position && now_us < backlog->good_until_us)
        return;
    py_backlog_deinit(backlog);
    backlog->position = position;
    backlog->good_until_us = now_us;
}

static void index_future(struct py_backlog *backlog, struct py_heap *heap, py_ref item)
{
    py_ref future = py_attribute(heap, item, "future") ?: py_item(heap, py_items(heap, item), 0);
    if (future)
        *ID_TABLE_GET(&backlog->by_future, future, py_ref) = item;
}

static void index_arguments(struct py_backlog *backlog, struct py_heap *heap, py_ref item)
{
    if (!py_is_task(heap, item))
        return;
    struct py_reach all;
    find_arguments(heap, item, &all);
    PY_FOR_EACH_REACHED(at, &all)
    {
        if (is_signal(heap, at->object))
            *ID_TABLE_GET(&backlog->by_argument, at->object, py_ref) = item;
        else if (py_socket_fd(heap, at->object) >= 0)
            backlog->with_socket = item;
    }
}

/* Indexes the items that have come since the first `*read`, or the last `limit` of them. */
static void catch_up(struct py_backlog *backlog, struct py_heap *heap, py_ref object, size_t *read,
                     size_t limit, void (*index)(struct py_backlog *, struct py_heap *, py_ref))
{
    struct py_queue queue = py_queue(heap, object);
    size_t length = queue.length;
    if (length <= *read)
        return;
    int64_t began_us = monotonic_us();
    py_queue_skip(heap, &queue, length - MIN(length - *read, limit));
    while (queue.length)
        index(backlog, heap, py_queue_next(heap, &queue));
    if (!*read)
        backlog->good_until_us += (monotonic_us() - began_us) * REST_FACTOR;
    *read = length;
}

static py_ref look_up(const struct id_table *index, py_ref key)
{
    const py_ref *item = id_table_find(index, key);
    return item ? *item : 0;
}

py_ref py_backlog_item_of(struct py_backlog *backlog, struct py_heap *heap, py_ref queue,
                          py_ref future)
{
    catch_up(backlog, heap, queue, &backlog->futures_read, FUTURES_SEARCHED, index_future);
    return look_up(&backlog->by_future, future);
}

py_ref py_backlog_item_given(struct py_backlog *backlog, struct py_heap *heap, py_ref queue,
                             py_ref signal)
{
    catch_up(backlog, heap, queue, &backlog->arguments_read, ITEMS_SEARCHED, index_arguments);
    return look_up(&backlog->by_argument, signal);
}

py_ref py_backlog_item_with_socket(struct py_backlog *backlog, struct py_heap *heap, py_ref queue)
{
    catch_up(backlog, heap, queue, &backlog->arguments_read, ITEMS_SEARCHED, index_arguments);
    return backlog->with_socket;
}
