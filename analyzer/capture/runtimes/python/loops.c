#include "capture/runtimes/python/loops.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/python/bytecode.h"
#include "capture/runtimes/python/coroutines.h"
#include "capture/runtimes/python/queues.h"

#include <stdio.h>

/* A thread's loop is its target, or lies below a few wrappers. One further in is part of a task. */
enum { OUTER_FRAMES_SEARCHED = 6 };

static struct py_loop executor_loop(struct py_heap *heap, const struct py_frame *frame)
{
    py_ref item = py_local(heap, frame, "work_item"), future = py_attribute(heap, item, "future");
    return (struct py_loop){
        .kind = PY_EXECUTOR,
        .queue = py_local(heap, frame, "work_queue"),
        .owner = py_field(heap, py_local(heap, frame, "executor_reference"), PY_WEAKREF_TARGET),
        /* A function written in C has no frame, but _WorkItem.run has, and so has an initializer.
         */
        .in_task = frame->inner,
        .item = item,
        .future = future,
        .task_mark = hash_number(item, future),
    };
}

static struct py_loop asyncio_loop(struct py_heap *heap, const struct py_frame *frame)
{
    py_ref loop = py_local(heap, frame, "self");
    const struct py_frame *turn = frame->inner;
    bool in_task = turn && turn->inner && py_frame_runs(turn->inner, "/events.py", "Handle._run");
    return (struct py_loop){
        .kind = PY_EVENT_LOOP,
        .queue = py_attribute(heap, loop, "_ready"),
        .owner = loop,
        .in_task = in_task,
        .item = in_task ? py_local(heap, turn, "handle") : 0,
        .task_mark = turn ? py_hash_locals(heap, turn, HASH_SEED) : 0,
    };
}

/* Whoever calls a coroutine is an event loop, as in uvloop and Trio. */
static struct py_loop coroutine_loop(const struct py_frame *frame)
{
    return (struct py_loop){
        .kind = PY_EVENT_LOOP, .in_task = true, .task_mark = frame->inner->address};
}

/* `for item in iter(queue.get, None)` keeps the method in its iterator. */
static py_ref iterated_queue(struct py_heap *heap, const struct py_frame *frame)
{
    enum { ITERATOR_CALLABLE = 16 };
    struct py_items slots = py_slots(heap, frame, PY_VALUE_STACK);
    py_ref iterator = py_slot_item(heap, slots, 0);
    return py_is(heap, iterator, "callable_iterator")
               ? py_bound_to(heap, py_field(heap, iterator, ITERATOR_CALLABLE))
               : 0;
}

py_ref py_consumed_queue(struct py_heap *heap, const struct py_frame *frame)
{
    struct queue_call calls[PY_CALLS_LIMIT];
    size_t count = py_queue_calls(heap, frame, PY_ENCLOSING_LOOP, calls), kept = 0;
    FOR_EACH(call, calls, count)
        if (frame->code->is_coroutine
                ? py_is_async_queue(heap, call->queue)
                : py_is_queue(heap, call->queue) || py_is(heap, call->queue, "collections.deque"))
            calls[kept++] = *call;
    const struct queue_call *take = loop_take_of_work(calls, kept);
    if (take)
        return take->queue;
    py_ref iterated = iterated_queue(heap, frame);
    return py_is_queue(heap, iterated) ? iterated : 0;
}

bool py_gives_back(struct py_heap *heap, const struct py_frame *call)
{
    const struct py_frame *caller = call;
    while (caller && caller->code->in_stdlib)
        caller = caller->outer;
    struct queue_call calls[PY_CALLS_LIMIT];
    size_t count = caller && !py_consumed_queue(heap, caller)
                       ? py_queue_calls(heap, caller, PY_REST_OF_CODE, calls)
                       : 0;
    FOR_EACH(later, calls, count)
        if (later->kind == QUEUE_GIVE && later->queue == py_self(heap, call))
            return true;
    return false;
}

static bool awaits_work(struct py_heap *heap, const struct py_frame *frame, py_ref queue)
{
    /* A deque cannot be waited on, so its loop waits on a condition or an event itself. */
    if (frame->inner)
        return py_local(heap, frame->inner, "self") == queue ||
               (!py_is_queue(heap, queue) && strstr(frame->inner->code->name, ".wait"));
    struct py_items operands = py_slots(heap, frame, PY_VALUE_STACK);
    bool calls_queue = iterated_queue(heap, frame) == queue;
    for (size_t i = 0; i < operands.count; i++)
        calls_queue |= py_slot_subject(heap, operands, i) == queue;
    return calls_queue && !py_queue(heap, queue).length;
}

static py_ref local_instance(struct py_heap *heap, const struct py_frame *frame, const char *type)
{
    struct py_items locals = py_slots(heap, frame, PY_LOCALS);
    for (size_t i = 0; i < locals.count; i++)
        if (py_is_instance(heap, py_slot_item(heap, locals, i), type))
            return py_slot_item(heap, locals, i);
    return 0;
}

static struct py_loop consumer_loop(struct py_heap *heap, const struct py_frame *frame)
{
    py_ref queue = py_consumed_queue(heap, frame);
    if (!queue)
        return (struct py_loop){0};
    struct py_loop loop = {
        .kind = PY_CONSUMER,
        .queue = queue,
        .in_task = !awaits_work(heap, frame, queue),
        .item = local_instance(heap, frame, "tuple"),
        .task_mark = py_hash_locals(heap, frame, HASH_SEED),
    };
    py_ref self = py_local(heap, frame, "self");
    if (py_task_coroutine(heap, py_attribute(heap, self, "root_task"))) {
        loop.kind = PY_HELPER;
        loop.owner = py_attribute(heap, self, "loop");
        loop.future = local_instance(heap, frame, "_asyncio.Future");
    } else {
        loop.future = local_instance(heap, frame, "Future");
    }
    return loop;
}

static struct py_loop loop_in(struct py_heap *heap, const struct py_frame *frame, int depth)
{
    if (py_frame_runs(frame, "concurrent/futures/thread.py", "_worker"))
        return executor_loop(heap, frame);
    if (py_frame_runs(frame, "/asyncio/base_events.py", "BaseEventLoop.run_forever"))
        return asyncio_loop(heap, frame);
    if (frame->inner && frame->inner->code->is_coroutine)
        return coroutine_loop(frame);
    return depth < OUTER_FRAMES_SEARCHED ? consumer_loop(heap, frame) : (struct py_loop){0};
}

/* As a loop does that gathers a batch, or keeps to a rate. Its work waits by design. */
static bool paces_itself(struct py_heap *heap, const struct py_frame *frame, bool sleeps)
{
    double seconds;
    return frame->inner ? py_frame_runs(frame->inner, "/threading.py", "Event.wait") &&
                              py_number(heap, py_local(heap, frame->inner, "timeout"), &seconds)
                        : sleeps;
}

struct py_loop py_find_loop(struct py_heap *heap, const struct py_frame *innermost, bool sleeps)
{
    const struct py_frame *frame = innermost;
    while (frame && frame->outer)
        frame = frame->outer;
    for (int depth = 0; frame; frame = frame->inner, depth++) {
        struct py_loop loop = loop_in(heap, frame, depth);
        if (loop.kind == PY_CONSUMER && paces_itself(heap, frame, sleeps))
            loop.in_task = false;
        if (loop.kind != PY_NO_LOOP) {
            snprintf(loop.function, sizeof loop.function, "%s", frame->code->name);
            loop.globals = frame->code->is_library ? py_globals(heap, frame) : 0;
            return loop;
        }
    }
    return (struct py_loop){0};
}
