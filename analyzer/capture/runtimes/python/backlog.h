/* Which queued task will complete a future, or was given an object. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/python/queues.h"

/* An index of one queue. It lasts from look to look, since a long queue is slow to read. All zeroes
 * is an empty one. */
struct py_backlog {
    struct id_table by_future, by_argument;
    py_ref with_socket; /* an item that was given one */
    uint64_t position;  /* of the queue, when it was indexed */
    size_t futures_read, arguments_read;
    int64_t good_until_us;
};

void py_backlog_deinit(void *backlog);

/* Each gives an item of `queue`, or 0. A task that is a tuple is known by its first part. */
py_ref py_backlog_item_of(struct py_backlog *backlog, struct py_heap *heap, py_ref queue,
                          py_ref future);
/* `signal` is an event, a queue, a future or the like. */
py_ref py_backlog_item_given(struct py_backlog *backlog, struct py_heap *heap, py_ref queue,
                             py_ref signal);
py_ref py_backlog_item_with_socket(struct py_backlog *backlog, struct py_heap *heap, py_ref queue);

/* Once in each look, before the others: forgets what may no longer hold. */
void py_backlog_refresh(struct py_backlog *backlog, struct py_heap *heap, py_ref queue);

/* Whether an item was given an object, more or less directly. */
bool py_item_was_given(struct py_heap *heap, py_ref item, py_ref object);
/* The same for a connection that was accepted from this descriptor. */
bool py_item_has_connection(struct py_heap *heap, py_ref item, int listener);
