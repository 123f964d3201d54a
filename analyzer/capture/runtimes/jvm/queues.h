/* Queues of tasks: the JDK's, and those of libraries, which are read by the fields they have. */
#pragma once

#include "capture/runtimes/jvm/hotspot.h"
#include "capture/runtimes/runtime.h"

/* `object` is a java.util.Queue or a ForkJoinPool. */

/* Sets the length, and whether tasks are scheduled for later. */
void queue_measure(struct object object, struct work_queue *queue);

/* The first tasks that it holds, at most `limit`. Returns how many. */
size_t queue_tasks(struct object object, struct object *tasks, size_t limit);

/* The task within the wrappers that executors put around it. */
struct object task_unwrap(struct hotspot *vm, struct object task);
