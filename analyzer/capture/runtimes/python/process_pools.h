/* Pools whose workers are processes. Their queue is in the parent, which hands the jobs out. */
#pragma once

#include "capture/runtimes/python/frames.h"
#include "capture/threads/look_context.h"

/* It lasts from look to look, as the frame that it was found in keeps its objects alive. */
struct py_process_pool {
    const struct py_pool_kind *kind; /* NULL if there is none */
    py_ref workers;                  /* a list or a dict of Process objects */
    py_ref jobs;                     /* a dict of those that have not ended, the oldest first */
    py_ref held_back;                /* a deque of those that are not among them yet; or 0 */
    uint64_t last_workers;           /* a hash of their ids at the last look */
};

/* Brings `pool` up to date with the one that a thread with these frames hands out jobs for. */
void py_find_process_pool(struct py_heap *heap, const struct py_frame *frames,
                          struct py_process_pool *pool);

/* Adds it to the snapshot if it has more jobs than workers. */
void py_add_process_pool(struct py_heap *heap, struct look_context *look,
                         struct py_process_pool *pool);
