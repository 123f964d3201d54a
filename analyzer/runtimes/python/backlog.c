#include "runtimes/python/backlog.h"

#include "base/clock.h"
#include "base/macros.h"

#include <uthash.h>

enum {
    LIST_QUEUE_ITEMS = 32,
    LIST_QUEUE_FIRST = 40,
    RING_FIRST = 32,
    RING_SLOTS = 40,
    RING_CAPACITY = 48,
    RING_LENGTH = 56,

    ITEMS_PER_END = 60000, /* of a longer queue, the middle is not read and not counted */
    ITEMS_SEARCHED = 4096, /* the newest, for what they were given */
    ARGUMENT_DEPTH = 4,
    ARGUMENTS_PER_ITEM = 96,
    REST_FACTOR = 30, /* reading a queue takes at most one part in so many of the time */
};

struct py_index {
    py_ref key, item;
    UT_hash_handle hh;
};

struct py_queue py_queue(struct py_heap *heap, py_ref simple_queue)
{
    struct py_queue queue;
    if (heap->layout.ring_queue) {
        queue.slots =
            (struct py_items){py_field(heap, simple_queue, RING_SLOTS),
                              py_field(heap, simple_queue, RING_CAPACITY), sizeof(py_ref)};
        queue.first = py_field(heap, simple_queue, RING_FIRST);
        queue.length = py_field(heap, simple_queue, RING_LENGTH);
    } else {
        queue.slots = py_items(heap, py_field(heap, simple_queue, LIST_QUEUE_ITEMS));
        queue.first = py_field(heap, simple_queue, LIST_QUEUE_FIRST);
        queue.length = queue.slots.count - queue.first;
    }
    return queue.length <= queue.slots.count ? queue : (struct py_queue){0};
}

py_ref py_queue_item(struct py_heap *heap, struct py_queue queue, size_t index)
{
    return index < queue.length
               ? py_item(heap, queue.slots, (queue.first + index) % queue.slots.count)
               : 0;
}

enum py_future_state py_future_state(struct py_heap *heap, py_ref future)
{
    py_ref state = py_attribute(heap, future, "_state");
    if (py_string_is(heap, state, "PENDING"))
        return PY_PENDING;
    return py_string_is(heap, state, "RUNNING") ? PY_RUNNING : PY_OVER;
}

const char *py_work_name(struct py_heap *heap, struct arena *arena, py_ref item)
{
    /* Since 3.14, the function is the first of a tuple with its arguments. */
    py_ref callable = py_item(heap, py_items(heap, py_attribute(heap, item, "task")), 0);
    if (!callable)
        callable = py_attribute(heap, item, "fn");
    py_ref code = py_function_code(heap, py_innermost_function(heap, callable));
    return py_string(heap, arena, py_field(heap, code, PY_CODE_QUALNAME));
}

/* What a work item leads to, nearest first. */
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

bool py_work_was_given(struct py_heap *heap, py_ref item, py_ref object)
{
    struct arguments all;
    find_arguments(heap, item, &all);
    FOR_EACH(argument, all.objects, all.count)
        if (*argument == object)
            return true;
    return false;
}

static py_ref look_up(struct py_index *index, py_ref key)
{
    struct py_index *entry;
    HASH_FIND(hh, index, &key, sizeof key, entry);
    return entry ? entry->item : 0;
}

static void enter(struct arena *arena, struct py_index **index, py_ref key, py_ref item)
{
    if (look_up(*index, key))
        return;
    struct py_index *entry = ARENA_NEW(arena, struct py_index);
    *entry = (struct py_index){.key = key, .item = item};
    HASH_ADD(hh, *index, key, sizeof key, entry);
}

void py_backlog_init(struct py_backlog *backlog)
{
    *backlog = (struct py_backlog){0};
    arena_init(&backlog->arena);
}

void py_backlog_deinit(struct py_backlog *backlog)
{
    HASH_CLEAR(hh, backlog->by_future);
    HASH_CLEAR(hh, backlog->by_argument);
    arena_deinit(&backlog->arena);
}

static bool is_current(const struct py_backlog *backlog, struct py_heap *heap, py_ref head)
{
    return head == backlog->head && monotonic_us() < backlog->good_until_us &&
           (!backlog->count || (py_future_state(heap, backlog->oldest_future) == PY_PENDING &&
                                py_future_state(heap, backlog->newest_future) == PY_PENDING));
}

void py_backlog_update(struct py_backlog *backlog, struct py_heap *heap, py_ref simple_queue)
{
    struct py_queue queue = py_queue(heap, simple_queue);
    py_ref head = py_queue_item(heap, queue, 0);
    int64_t began_us = monotonic_us();
    if (!is_current(backlog, heap, head)) {
        py_backlog_deinit(backlog);
        py_backlog_init(backlog);
        backlog->head = head;
        backlog->good_until_us = began_us;
    }
    bool is_new = !backlog->slots_read;
    for (size_t i = backlog->slots_read; i < queue.length; i++) {
        if (i >= ITEMS_PER_END && queue.length - i > ITEMS_PER_END)
            i = queue.length - ITEMS_PER_END;
        py_ref item = py_queue_item(heap, queue, i);
        py_ref future = py_attribute(heap, item, "future");
        if (py_future_state(heap, future) != PY_PENDING)
            continue;
        enter(&backlog->arena, &backlog->by_future, future, item);
        backlog->oldest_future = backlog->oldest_future ? backlog->oldest_future : future;
        backlog->newest_future = future;
    }
    backlog->count = HASH_COUNT(backlog->by_future);
    backlog->slots_read = queue.length;
    if (is_new)
        backlog->good_until_us += (monotonic_us() - began_us) * REST_FACTOR;
}

py_ref py_backlog_item_of(const struct py_backlog *backlog, py_ref future)
{
    return look_up(backlog->by_future, future);
}

static void index_arguments(struct py_backlog *backlog, struct py_heap *heap)
{
    if (backlog->items_searched == backlog->count)
        return;
    int64_t began_us = monotonic_us();
    int64_t skipped = MAX(backlog->items_searched, backlog->count - ITEMS_SEARCHED);
    for (const struct py_index *entry = backlog->by_future; entry; entry = entry->hh.next) {
        if (skipped-- > 0)
            continue;
        struct arguments all;
        find_arguments(heap, entry->item, &all);
        FOR_EACH(argument, all.objects, all.count) {
            if (is_signal(heap, *argument))
                enter(&backlog->arena, &backlog->by_argument, *argument, entry->item);
            else if (py_is_instance(heap, *argument, "_socket.socket"))
                backlog->with_socket = entry->item;
        }
    }
    if (!backlog->items_searched)
        backlog->good_until_us += (monotonic_us() - began_us) * REST_FACTOR;
    backlog->items_searched = backlog->count;
}

py_ref py_backlog_item_given(struct py_backlog *backlog, struct py_heap *heap, py_ref signal)
{
    index_arguments(backlog, heap);
    return look_up(backlog->by_argument, signal);
}

py_ref py_backlog_item_with_socket(struct py_backlog *backlog, struct py_heap *heap)
{
    index_arguments(backlog, heap);
    return backlog->with_socket;
}
