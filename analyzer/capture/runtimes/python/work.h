/* The work that waits for each kind of loop. */
#pragma once

#include "capture/runtimes/python/threads.h"

/* Sets `queue` of each thread that is in a loop. */
void py_describe_work(struct py_process *process);

/* As `read_tasks` of a runtime_reader. Names take a hundred times as long to read. */
size_t py_list_work(struct py_process *process, const struct work_queue *queue,
                    struct queued_task *tasks, size_t limit, bool named);

/* The threads whose number an AnyIO limiter bounds, or NULL. */
struct pool *py_pool_behind_limiter(struct py_process *process, py_ref limiter);
