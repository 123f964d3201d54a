/* An executor's queue and the work items in it. */
#pragma once

#include "runtimes/python/objects.h"

/* A SimpleQueue as it stands. It also holds cancelled items, and None once it is shut down. */
struct py_queue {
    struct py_items slots;
    size_t first, length;
};

struct py_queue py_queue(struct py_heap *heap, py_ref simple_queue);
py_ref py_queue_item(struct py_heap *heap, struct py_queue queue, size_t index);

enum py_future_state { PY_PENDING, PY_RUNNING, PY_OVER };

/* Of a concurrent.futures.Future. Anything else is PY_OVER. */
enum py_future_state py_future_state(struct py_heap *heap, py_ref future);

/* The name of the function that a work item calls, or NULL. */
const char *py_work_name(struct py_heap *heap, struct arena *arena, py_ref item);
/* Whether a work item was given an object, more or less directly. */
bool py_work_was_given(struct py_heap *heap, py_ref item, py_ref object);

/* The items that wait to run. It lasts from look to look, since a long queue is slow to read. */
struct py_backlog {
    struct arena arena;
    struct py_index *by_future, *by_argument;
    size_t slots_read;      /* of the queue */
    int64_t items_searched; /* for their arguments */
    py_ref with_socket;     /* an item that was given one */
    int64_t count;
    py_ref head, oldest_future, newest_future;
    int64_t good_until_us;
};

void py_backlog_init(struct py_backlog *backlog);
void py_backlog_deinit(struct py_backlog *backlog);
/* Reads the queue again: only its new end, if the rest was read lately and seems unchanged. */
void py_backlog_update(struct py_backlog *backlog, struct py_heap *heap, py_ref simple_queue);

/* Each gives a work item, or 0. */
py_ref py_backlog_item_of(const struct py_backlog *backlog, py_ref future);
/* `signal` is an event, a queue, a future or the like. */
py_ref py_backlog_item_given(struct py_backlog *backlog, struct py_heap *heap, py_ref signal);
py_ref py_backlog_item_with_socket(struct py_backlog *backlog, struct py_heap *heap);
