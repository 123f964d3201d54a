/* What a frame's code does, from its instructions. */
#pragma once

#include "capture/runtimes/python/frames.h"

enum { PY_RECEIVERS_LIMIT = 8 };

struct py_receivers {
    py_ref objects[PY_RECEIVERS_LIMIT];
    size_t count;
};

/* The objects whose methods of these names are called in the `while` or `for` loop that the frame
 * is in: for `self.inbox.get()`, the inbox. `methods` ends with NULL. A variable or attribute of
 * that name which holds a bound method counts as well. Empty outside a loop. */
struct py_receivers py_receivers_in_loop(struct py_heap *heap, const struct py_frame *frame,
                                         const char *const *methods);
