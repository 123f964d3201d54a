/* Pools of connections and semaphores, and the threads that have borrowed from them. */
#pragma once

#include "runtimes/python/search.h"

/* What a thread waits to borrow from, by a frame of library code that it is in; or NULL. */
struct resource *py_resource_in(struct py_search *search, const struct py_frame *frame);
