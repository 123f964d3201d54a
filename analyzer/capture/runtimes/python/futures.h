/* From a future, or another object that a thread waits on, to the task or thread that will end the
 * wait. Every need here is NULL if that is not known. */
#pragma once

#include "capture/runtimes/python/search.h"

/* The unfinished futures that one thread waits for. */
struct py_awaited {
    const struct py_thread *waiter;
    size_t count;
    struct need *parts;
    bool some_unknown; /* they may finish in ways that cannot be seen */
    bool has_own;      /* the future of the waiter's own task is among them */
};

/* Adds a future, or each future in a container. Anything else is passed over. */
void py_await(struct py_search *search, struct py_awaited *awaited, py_ref object);
/* `kind` is NEED_ALL or NEED_ANY. */
struct need *py_awaited_need(struct py_search *search, const struct py_awaited *awaited,
                             enum need_kind kind);

/* For one future, of asyncio or of concurrent.futures. */
struct need *py_future_need(struct py_search *search, const struct py_thread *waiter,
                            py_ref future);
/* For the future that an asyncio task awaits, or for a collection of tasks. */
struct need *py_task_need(struct py_search *search, py_ref awaited);
/* A future of asyncio's completes only on its event loop, which another call may be holding up. */
struct need *py_blocked_loop_need(struct py_search *search, py_ref future);
/* For a result of multiprocessing.pool, whose workers may be threads or processes. */
struct need *py_job_need(struct py_search *search, py_ref result);
/* For an event, a queue or the like that the waiter's task made and gave to a queued one. */
struct need *py_signal_need(struct py_search *search, const struct py_thread *waiter,
                            py_ref signal);
/* For a connection to this same process, which a queued task has yet to serve. */
struct need *py_socket_need(struct py_search *search, const struct py_thread *waiter);
