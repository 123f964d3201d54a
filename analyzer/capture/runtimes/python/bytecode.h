/* What a frame's code does, from its instructions. */
#pragma once

#include "capture/runtimes/python/frames.h"
#include "capture/runtimes/runtime.h"

enum { PY_CALLS_LIMIT = 24 };
enum py_code_part { PY_ENCLOSING_LOOP, PY_REST_OF_CODE };

/* The calls of methods that take from an object or give to it, with that object: for
 * `self.inbox.get()`, the inbox. A variable or attribute of such a name which holds a bound method
 * counts as well. Returns how many. */
size_t py_queue_calls(struct py_heap *heap, const struct py_frame *frame, enum py_code_part part,
                      struct queue_call calls[PY_CALLS_LIMIT]);
