#pragma once

#include "pools/inferred/queue.h"
#include "pools/source.h"

/* How many tasks wait in the queue, as `struct pool` wants it. */
int64_t queue_length(const struct queue *queue, struct scene *scene);
