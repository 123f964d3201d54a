/* Queues and the tasks in them. */
#pragma once

#include "capture/runtimes/python/objects.h"

/* A cursor over a SimpleQueue, a Queue, a deque or a list, from its head. */
struct py_queue {
    size_t length; /* that is left */
    struct py_items slots;
    size_t first;
    bool in_blocks; /* `slots` are one block of a deque's */
};

/* Whether it is a SimpleQueue or a queue.Queue. */
bool py_is_queue(struct py_heap *heap, py_ref object);
bool py_is_async_queue(struct py_heap *heap, py_ref object);
/* Empty for any other object. */
struct py_queue py_queue(struct py_heap *heap, py_ref object);
py_ref py_queue_next(struct py_heap *heap, struct py_queue *queue);
void py_queue_skip(struct py_heap *heap, struct py_queue *queue, size_t count);

/* Changes when an item is taken. */
uint64_t py_queue_position(struct py_heap *heap, py_ref object);
/* The tasks that wait to run. */
int64_t py_queue_count(struct py_heap *heap, py_ref object);

enum py_future_state { PY_PENDING, PY_RUNNING, PY_OVER };

/* Of a concurrent.futures.Future. Anything else is PY_OVER. */
enum py_future_state py_future_state(struct py_heap *heap, py_ref future);

/* False for an item that was cancelled, and for the None that tells a worker to stop. */
bool py_is_task(struct py_heap *heap, py_ref item);
/* The name of the function that an item calls, or NULL. */
const char *py_task_name(struct py_heap *heap, struct arena *arena, py_ref item);
