#pragma once

#include "pools/inferred/queue.h"
#include "pools/source.h"

/* How many tasks wait in the queue, as `struct pool` wants it. */
int64_t queue_length(const struct queue *queue, struct look_context *look);

/* A lock that wakes nobody may be a submit to a busy pool, or one that was refused. Only its name
 * tells, and names are too costly for a glance. True if the census must be taken again. */
bool queue_learn_submits(struct queue *queue, struct look_context *look);
