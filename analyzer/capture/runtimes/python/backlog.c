#include "capture/runtimes/python/backlog.h"

#include "base/clock.h"
#include "base/macros.h"

enum {
    FUTURES_SEARCHED = 100000, /* the newest items, for their futures */
    ITEMS_SEARCHED = 4096,     /* and for what they were given */
    ARGUMENT_DEPTH = 4,
    ARGUMENTS_PER_ITEM = 96,
    REST_FACTOR = 30, /* reading a queue takes at most one part in so many of the time */
};

/* What an item leads to, nearest first. */
struct arguments {
    py_ref objects[ARGUMENTS_PER_ITEM];
    size_t count;
};

static void add_argument(struct py_heap *heap, struct arguments *all, py_ref object)
{
    if (object && all->count < COUNT_OF(all->objects))
        all->objects[all->count++] = py_unwrap_cell(heap, object);
}

static bool is_signal(struct py_heap *heap, py_ref object)
{
    static const char *const types[] = {"Event",     "Queue",       "_queue.SimpleQueue",
                                        "Semaphore", "Condition",   "Barrier",
                                        "Future",    "_thread.lock"};
    FOR_EACH(type, types, COUNT_OF(types))
        if (py_is_instance(heap, object, *type))
            return true;
    return false;
}

static void add_contents(struct py_heap *heap, struct arguments *all, py_ref object)
{
    add_argument(heap, all, py_bound_to(heap, object));
    if (py_is(heap, object, "functools.partial")) {
        add_argument(heap, all, py_attribute(heap, object, "func"));
        add_argument(heap, all, py_attribute(heap, object, "args"));
    } else if (py_is(heap, object, "Handle")) {
        add_argument(heap, all, py_attribute(heap, object, "_callback"));
        add_argument(heap, all, py_attribute(heap, object, "_args"));
    }
    struct py_items parts[] = {py_dict_values(heap, object), py_items(heap, object),
                               py_closure(heap, object), py_attributes(heap, object).values};
    FOR_EACH(items, parts, COUNT_OF(parts))
        for (size_t i = 0; i < MIN(items->count, ARGUMENTS_PER_ITEM); i++)
            add_argument(heap, all, py_item(heap, *items, i));
}

static void find_arguments(struct py_heap *heap, py_ref item, struct arguments *all)
{
    *all = (struct arguments){.objects = {item}, .count = 1};
    for (size_t depth = 0, next = 0; depth < ARGUMENT_DEPTH; depth++)
        for (size_t end = all->count; next < end; next++)
            if (!is_signal(heap, all->objects[next]))
                add_contents(heap, all, all->objects[next]);
}

bool py_item_was_given(struct py_heap *heap, py_ref item, py_ref object)
{
    struct arguments all;
    find_arguments(heap, item, &all);
    FOR_EACH(argument, all.objects, all.count)
        if (*argument == object)
            return true;
    return false;
}

static bool is_socket(struct py_heap *heap, py_ref object)
{
    return py_is_instance(heap, object, "_socket.socket");
}

bool py_item_has_connection(struct py_heap *heap, py_ref item, int listener)
{
    enum { SOCKET_FD = 16 };
    struct arguments all;
    struct descriptor socket;
    find_arguments(heap, item, &all);
    FOR_EACH(argument, all.objects, all.count)
        if (is_socket(heap, *argument) &&
            target_describe_fd(heap->target, (int32_t)py_field(heap, *argument, SOCKET_FD),
                               &socket) &&
            socket.accepted_from == listener)
            return true;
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
    struct arguments all;
    find_arguments(heap, item, &all);
    FOR_EACH(argument, all.objects, all.count) {
        if (is_signal(heap, *argument))
            *ID_TABLE_GET(&backlog->by_argument, *argument, py_ref) = item;
        else if (is_socket(heap, *argument))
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
