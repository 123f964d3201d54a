/* Waits in calls that are written in C, and so have no frame to name them. */
#pragma once

#include "runtimes/python/inquiry.h"

/* The contended Lock or RLock, or the SimpleQueue, that a thread is calling; or 0. */
py_ref py_called_primitive(struct py_inquiry *inquiry, const struct py_thread *waiter);
bool py_is_lock(struct py_heap *heap, py_ref object);
/* For the thread that holds it; NULL if that is not known. */
struct need *py_lock_need(struct py_inquiry *inquiry, const struct py_thread *waiter, py_ref lock);
