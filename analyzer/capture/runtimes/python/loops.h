/* The loop at the bottom of a thread's frames: where it takes work from, and whether it has some.
 */
#pragma once

#include "capture/runtimes/python/frames.h"

enum py_loop_kind {
    PY_NO_LOOP,
    PY_EXECUTOR,   /* a worker of a ThreadPoolExecutor */
    PY_CONSUMER,   /* any other loop that takes from a queue */
    PY_HELPER,     /* one with a queue of its own, to which an event loop hands calls singly */
    PY_EVENT_LOOP, /* runs coroutines */
};

/* It holds for as long as its thread does not run. */
struct py_loop {
    enum py_loop_kind kind;
    char function[128];
    py_ref globals; /* of the module that the loop is in, if that is a library */
    py_ref queue;   /* 0 for an event loop that is not written in Python */
    py_ref owner;   /* the executor or the event loop, or 0 */

    bool in_task;
    py_ref item;   /* that it has taken, if that is known */
    py_ref future; /* that will get the item's result, or 0 */
    uint64_t task_mark;
};

/* The queue that the loop which a frame is in takes its work from, or 0. */
py_ref py_consumed_queue(struct py_heap *heap, const struct py_frame *frame);
/* Whether the caller of this acquire() or get() gives back what it gets, as no consumer would. */
bool py_gives_back(struct py_heap *heap, const struct py_frame *call);

/* `sleeps` says that the thread is in a call such as time.sleep(), which has no frame. */
struct py_loop py_find_loop(struct py_heap *heap, const struct py_frame *innermost, bool sleeps);
