/* From a future to the work item or the thread that will complete it. */
#pragma once

#include "runtimes/python/inquiry.h"

/* The unfinished futures that one thread waits for. */
struct py_awaited {
    struct py_thread *waiter;
    py_ref first;
    size_t count;
    struct need *parts;
    bool some_unknown; /* they may finish in ways that cannot be seen */
    bool has_own;      /* the future of the waiter's own task is among them */
};

/* Adds a future, or each future in a container. Anything else is passed over. */
void py_await(struct py_inquiry *inquiry, struct py_awaited *awaited, py_ref object);
/* For what must happen before an asyncio future is done; NULL if that is not known. */
struct need *py_task_need(struct py_inquiry *inquiry, const struct py_thread *waiter, py_ref task);
/* `kind` is NEED_ALL or NEED_ANY. NULL if it is not known. */
struct need *py_awaited_need(struct py_inquiry *inquiry, const struct py_awaited *awaited,
                             enum need_kind kind);

/* For an event, a queue or the like that the waiter's task made and gave to a queued one. */
struct need *py_signal_need(struct py_inquiry *inquiry, const struct py_thread *waiter,
                            py_ref signal);
/* For a connection to this same process, which a queued task has yet to serve. */
struct need *py_socket_need(struct py_inquiry *inquiry, const struct py_thread *waiter);
