#include "capture/runtimes/python/coroutines.h"

enum { FIRST_CALLBACK = 24, AWAITS_LIMIT = 256 };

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

/* A coroutine keeps the one that it awaits among its operands. */
struct py_frame *py_task_frames(struct py_reader *reader, py_ref task)
{
    struct py_heap *heap = &reader->heap;
    struct py_frame *frame = py_coroutine_frame(reader, py_task_coroutine(heap, task));
    for (int depth = 0; frame && depth < AWAITS_LIMIT; depth++) {
        struct py_items slots = py_slots(heap, frame, PY_VALUE_STACK);
        for (size_t i = 0; !frame->inner && i < slots.count; i++)
            frame->inner = py_coroutine_frame(reader, py_slot_item(heap, slots, i));
        if (!frame->inner)
            break;
        frame->inner->outer = frame;
        frame = frame->inner;
    }
    return frame;
}
