/* Who holds a lock or a permit. */
#pragma once

#include "capture/runtimes/python/search.h"

/* The threads that are inside a `with` block on one object. */
struct py_block {
    struct py_thread *thread;
    py_ref object;
    struct py_block *next;
};

/* On an object, or on any instance of a type. NULL if there is none. */
const struct py_block *py_blocks_on(struct py_search *search, py_ref object);

/* The contended Lock or RLock, the SimpleQueue or the semaphore of multiprocessing that a thread is
 * calling; or 0. They are written in C, and so have no frame to name them. */
py_ref py_called_primitive(struct py_heap *heap, const struct py_thread *waiter);
bool py_is_lock(struct py_heap *heap, py_ref object);

/* For the thread that holds a lock of any class; NULL if that is not known. */
struct need *py_lock_need(struct py_search *search, const struct py_thread *waiter, py_ref lock);
/* The same for a lock on a file or in a server, of which each thread may have its own object. */
struct need *py_named_lock_need(struct py_search *search, py_ref lock);
/* For the thread that is importing a module. */
struct need *py_import_need(struct py_search *search, py_ref module_lock);
