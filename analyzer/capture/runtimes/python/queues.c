#include "capture/runtimes/python/queues.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/python/coroutines.h"

enum {
    WORD = sizeof(py_ref),
    LIST_QUEUE_ITEMS = 32,
    LIST_QUEUE_FIRST = 40,
    RING_FIRST = 32,
    RING_SLOTS = 40,
    RING_CAPACITY = 48,
    RING_LENGTH = 56,
    DEQUE_FIRST_BLOCK = 24,
    DEQUE_FIRST = 40,
    BLOCK_SLOTS = 64, /* between a link to the block before and one to the next */
    LENGTH_LIMIT = 1 << 28,
};

bool py_is_queue(struct py_heap *heap, py_ref object)
{
    return py_is_instance(heap, object, "_queue.SimpleQueue") ||
           (py_is_instance(heap, object, "Queue") && py_attribute(heap, object, "all_tasks_done"));
}

bool py_is_async_queue(struct py_heap *heap, py_ref object)
{
    return py_is_instance(heap, object, "Queue") && py_attribute(heap, object, "_getters");
}

static py_ref items_of(struct py_heap *heap, py_ref queue)
{
    return py_attribute(heap, queue, "queue") ?: py_attribute(heap, queue, "_queue");
}

static struct py_queue simple_queue(struct py_heap *heap, py_ref object)
{
    if (heap->layout.ring_queue)
        return (struct py_queue){
            .length = py_field(heap, object, RING_LENGTH),
            .slots = {py_field(heap, object, RING_SLOTS), py_field(heap, object, RING_CAPACITY),
                      WORD},
            .first = py_field(heap, object, RING_FIRST),
        };
    struct py_items slots = py_items(heap, py_field(heap, object, LIST_QUEUE_ITEMS));
    size_t first = py_field(heap, object, LIST_QUEUE_FIRST);
    return (struct py_queue){.length = slots.count - first, .slots = slots, .first = first};
}

static struct py_items block_at(struct py_heap *heap, uint64_t link)
{
    return (struct py_items){py_word(heap, link) + WORD, BLOCK_SLOTS, WORD};
}

struct py_queue py_queue(struct py_heap *heap, py_ref object)
{
    if (py_is_instance(heap, object, "Queue"))
        object = items_of(heap, object);
    struct py_queue queue = {.slots = py_items(heap, object)};
    queue.length = queue.slots.count;
    if (py_is_instance(heap, object, "_queue.SimpleQueue"))
        queue = simple_queue(heap, object);
    else if (py_is(heap, object, "collections.deque"))
        queue = (struct py_queue){
            .length = py_field(heap, object, PY_SIZE_FIELD),
            .slots = block_at(heap, py_field_address(heap, object, DEQUE_FIRST_BLOCK)),
            .first = py_field(heap, object, DEQUE_FIRST),
            .in_blocks = true,
        };
    size_t room = queue.in_blocks ? LENGTH_LIMIT : MIN(queue.slots.count, LENGTH_LIMIT);
    return queue.length <= room && queue.first <= queue.slots.count ? queue : (struct py_queue){0};
}

void py_queue_skip(struct py_heap *heap, struct py_queue *queue, size_t count)
{
    count = MIN(count, queue->length);
    queue->length -= count;
    queue->first += count;
    for (; queue->in_blocks && queue->first >= BLOCK_SLOTS; queue->first -= BLOCK_SLOTS)
        queue->slots = block_at(heap, queue->slots.first + BLOCK_SLOTS * sizeof(py_ref));
}

py_ref py_queue_next(struct py_heap *heap, struct py_queue *queue)
{
    if (!queue->length)
        return 0;
    py_ref item = py_item(heap, queue->slots, queue->first % queue->slots.count);
    py_queue_skip(heap, queue, 1);
    return item;
}

uint64_t py_queue_position(struct py_heap *heap, py_ref object)
{
    struct py_queue queue = py_queue(heap, object);
    /* A priority queue or a stack is a list, which only gets shorter. */
    bool is_list = py_is(heap, items_of(heap, object), "list");
    uint64_t hash = hash_number(HASH_SEED, is_list ? queue.length : queue.first);
    return hash_number(hash, py_queue_next(heap, &queue));
}

/* Tasks that time out are cancelled from the head on. So the two ends tell whether the middle of a
 * long queue, which is too slow to read at every look, is still wanted. */
int64_t py_queue_count(struct py_heap *heap, py_ref object)
{
    enum { ITEMS_PER_END = 32 };
    struct py_queue queue = py_queue(heap, object);
    size_t length = queue.length, seen = 0, tasks = 0;
    for (; queue.length; seen++) {
        if (seen == ITEMS_PER_END && queue.length > ITEMS_PER_END) {
            if (tasks == seen)
                return (int64_t)length;
            py_queue_skip(heap, &queue, queue.length - ITEMS_PER_END);
        }
        tasks += py_is_task(heap, py_queue_next(heap, &queue));
    }
    return (int64_t)tasks;
}

enum py_future_state py_future_state(struct py_heap *heap, py_ref future)
{
    py_ref state = py_attribute(heap, future, "_state");
    if (py_string_is(heap, state, "PENDING"))
        return PY_PENDING;
    return py_string_is(heap, state, "RUNNING") ? PY_RUNNING : PY_OVER;
}

bool py_is_task(struct py_heap *heap, py_ref item)
{
    if (py_is(heap, item, "_WorkItem"))
        return py_future_state(heap, py_attribute(heap, item, "future")) == PY_PENDING;
    if (py_is_instance(heap, item, "Handle"))
        return !py_is_true(heap, py_attribute(heap, item, "_cancelled"));
    return item && !py_is(heap, item, "NoneType");
}

/* What an event loop calls to go on with an asyncio.Task is a method of that task's. */
static const char *callback_name(struct py_heap *heap, struct arena *arena, py_ref callback)
{
    enum { STEP_TASK = 16 };
    const struct py_layout *layout = &heap->layout;
    py_ref task = py_bound_to(heap, callback) ?: py_field(heap, callback, STEP_TASK);
    py_ref coroutine = py_task_coroutine(heap, task);
    if (!py_is(heap, coroutine, "coroutine"))
        return py_callable_name(heap, arena, callback);
    return py_string(heap, arena, py_field(heap, coroutine, layout->coroutine_name));
}

const char *py_task_name(struct py_heap *heap, struct arena *arena, py_ref item)
{
    enum { PARTS_LIMIT = 8 };
    if (py_is_instance(heap, item, "Handle"))
        return callback_name(heap, arena, py_attribute(heap, item, "_callback"));
    const char *name = py_callable_name(heap, arena, item);
    /* A function travels with its arguments in a tuple, or in an object that may hold that tuple.
     */
    py_ref tuple = py_attribute(heap, item, "task") ?: item;
    struct py_items parts =
        py_is(heap, tuple, "tuple") ? py_items(heap, tuple) : py_attributes(heap, item).values;
    for (size_t i = 0; !name && i < MIN(parts.count, PARTS_LIMIT); i++)
        name = py_callable_name(heap, arena, py_item(heap, parts, i));
    return name;
}
