/* The queues of a ThreadPoolExecutor and of a ForkJoinPool. */
#pragma once

#include "runtimes/managed/reach.h"

struct backlog {
    int64_t due;       /* or QUEUE_UNKNOWN */
    bool has_later;    /* tasks that are scheduled for later */
    uint64_t movement; /* changes when a worker takes a ForkJoinPool's task from its own queue */
};

struct backlog queues_measure(struct object executor);

/* A cancelled task stays queued until a worker drops it. Counts those before the first live one. */
int64_t queues_count_cancelled(struct object executor);

/* Makes each queued task a root. */
void queues_follow(struct object executor, struct reach *reach, void *origin);
