#include "capture/runtimes/python/coroutines.h"

#include "capture/runtimes/pattern.h"

enum { FUTURE_LOOP = 16, FIRST_CALLBACK = 24, AWAITS_LIMIT = 256 };

py_ref py_task_coroutine(struct py_heap *heap, py_ref task)
{
    return py_is_instance(heap, task, "_asyncio.Task")
               ? py_field(heap, task, heap->layout.task_awaited + sizeof(py_ref))
               : 0;
}

py_ref py_first_callback(struct py_heap *heap, py_ref future)
{
    return py_field(heap, future, FIRST_CALLBACK);
}

bool py_is_pending(struct py_heap *heap, py_ref future)
{
    return py_is_instance(heap, future, "_asyncio.Future") &&
           !(uint32_t)py_field(heap, future, heap->layout.future_state);
}

py_ref py_future_loop(struct py_heap *heap, py_ref future)
{
    return py_field(heap, future, FUTURE_LOOP);
}

bool py_is_part_of_a_task(struct py_heap *heap, py_ref task)
{
    py_ref callback = heap->layout.minor == 11 ? py_first_callback(heap, task) : 0;
    return py_is(heap, callback, "functools.partial") &&
           py_function_is(heap, py_innermost_function(heap, callback), "_release_waiter");
}

/* A suspended coroutine has what it awaits on top of its stack. A running one does not say where
 * the top is. */
static struct py_frame *awaited_frame(struct py_reader *reader, const struct py_frame *frame)
{
    struct py_heap *heap = &reader->heap;
    struct py_items slots = py_slots(heap, frame, PY_LIVE_VALUES);
    for (size_t i = slots.count; i-- > 0;)
        if (py_slot_item(heap, slots, i))
            return py_coroutine_frame(reader, py_slot_item(heap, slots, i));
    slots = py_slots(heap, frame, PY_VALUE_STACK);
    for (size_t i = 0; i < slots.count; i++)
        if (py_is(heap, py_slot_item(heap, slots, i), "coroutine"))
            return py_coroutine_frame(reader, py_slot_item(heap, slots, i));
    return NULL;
}

struct py_frame *py_task_frames(struct py_reader *reader, py_ref task, py_ref *awaited)
{
    struct py_heap *heap = &reader->heap;
    struct py_frame *frame = py_coroutine_frame(reader, py_task_coroutine(heap, task));
    *awaited = py_field(heap, task, heap->layout.task_awaited);
    for (int depth = 0; frame && depth < AWAITS_LIMIT; depth++) {
        frame->inner = awaited_frame(reader, frame);
        py_ref timed = frame->inner || heap->layout.minor > 11 ||
                               !py_frame_runs(frame, "/asyncio/tasks.py", "wait_for")
                           ? 0
                           : py_local(heap, frame, "fut");
        if (timed && py_task_coroutine(heap, timed) && py_is_part_of_a_task(heap, timed)) {
            frame->inner = py_coroutine_frame(reader, py_task_coroutine(heap, timed));
            *awaited = py_field(heap, timed, heap->layout.task_awaited);
        } else if (timed) {
            *awaited = timed;
        }
        if (!frame->inner)
            break;
        frame->inner->outer = frame;
        frame = frame->inner;
    }
    return frame;
}

py_ref py_block_subject(struct py_heap *heap, const struct py_frame *frame, uint8_t slot)
{
    return py_slot_subject(heap, py_slots(heap, frame, PY_VALUE_STACK), slot);
}

/* A block keeps its exit as a bound method, or since 3.14 as a function and then its subject. */
size_t py_find_open_blocks(struct py_reader *reader, const struct py_frame *frame,
                           uint8_t slots[PY_BLOCKS_LIMIT])
{
    struct py_heap *heap = &reader->heap;
    struct py_items values = py_slots(heap, frame, PY_LIVE_VALUES);
    bool is_entering =
        values.count && frame->inner && matches(frame->inner->code->name, "*__aenter__");
    if (!values.count)
        values = py_slots(heap, frame, PY_OPEN_BLOCKS);
    size_t count = 0;
    for (uint8_t i = 0; i < values.count && i < UINT8_MAX - 1 && count < PY_BLOCKS_LIMIT; i++) {
        py_ref value = py_slot_item(heap, values, i);
        if (matches(py_callable_name(heap, reader->arena, value), "*__?(a)exit__"))
            slots[count++] = i + !py_bound_to(heap, value);
        else if (py_is(heap, value, "async_generator"))
            slots[count++] = i;
    }
    /* The exit is there before the block has been entered. */
    if (is_entering && count &&
        py_block_subject(heap, frame, slots[count - 1]) == py_self(heap, frame->inner))
        count--;
    return count;
}
