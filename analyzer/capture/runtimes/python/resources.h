/* Pools of connections and semaphores, and the threads that have borrowed from them. */
#pragma once

#include "capture/runtimes/python/search.h"

/* If a frame of the waiter's is one in which it waits to borrow, completes its wait. */
bool py_follow_borrowing(struct py_search *search, const struct py_thread *waiter,
                         const struct py_frame *frame);
/* After that for every waiter: gives their resources holders. */
void py_find_borrowers(struct py_search *search);
