/* The tasks and futures of asyncio, and the coroutines that a task is suspended in. */
#pragma once

#include "capture/runtimes/python/frames.h"

/* The coroutine that an asyncio.Task runs; 0 for any other object. */
py_ref py_task_coroutine(struct py_heap *heap, py_ref task);
/* What a future calls first when it is done, or 0. */
py_ref py_first_callback(struct py_heap *heap, py_ref future);
/* False for a future of asyncio's that is done, and for any other object. */
bool py_is_pending(struct py_heap *heap, py_ref future);
py_ref py_future_loop(struct py_heap *heap, py_ref future);

/* The innermost frame of a task, or NULL. `awaited` gets the future that it waits for, or 0. */
struct py_frame *py_task_frames(struct py_reader *reader, py_ref task, py_ref *awaited);
/* Python 3.11 runs what wait_for() is given in a task of its own. That is read as a part of the
 * caller's task, which it is in later versions. */
bool py_is_part_of_a_task(struct py_heap *heap, py_ref task);

enum { PY_BLOCKS_LIMIT = 8 };

/* Where a frame's value stack keeps the subjects of its open `with` blocks, and the generators that
 * it iterates over, which may be inside blocks of their own. Returns how many. */
size_t py_find_open_blocks(struct py_reader *reader, const struct py_frame *frame,
                           uint8_t slots[PY_BLOCKS_LIMIT]);
py_ref py_block_subject(struct py_heap *heap, const struct py_frame *frame, uint8_t slot);
