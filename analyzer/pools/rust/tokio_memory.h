/* The two things that tokio's memory tells about its queues. */
#pragma once

#include "pools/rust/memory.h"
#include "pools/source.h"

struct tokio_backlog {
    size_t threads; /* the scheduler's included, since they too run in the blocking pool */
    int64_t queued;
};

/* Of a blocking pool that is at its limit, which lies between the two given; else all zero. */
struct tokio_backlog tokio_read_backlog(struct look_context *look, uint64_t handle,
                                        size_t fewest_threads, size_t most_threads);

enum tokio_task { TOKIO_NO_TASK, TOKIO_ASYNC_TASK, TOKIO_BLOCKING_TASK };

/* Looks among the words of a stack for a task that is awaited and ready to run, but not running. */
enum tokio_task tokio_awaited_task(struct look_context *look, struct words stack);
