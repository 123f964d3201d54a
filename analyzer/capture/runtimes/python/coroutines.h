/* The tasks and futures of asyncio, and the coroutines that a task is suspended in. */
#pragma once

#include "capture/runtimes/python/frames.h"

/* The coroutine that an asyncio.Task runs; 0 for any other object. */
py_ref py_task_coroutine(struct py_heap *heap, py_ref task);
/* What a future calls first when it is done, or 0. */
py_ref py_first_callback(struct py_heap *heap, py_ref future);

/* The innermost frame of a suspended task, or NULL. */
struct py_frame *py_task_frames(struct py_reader *reader, py_ref task);
