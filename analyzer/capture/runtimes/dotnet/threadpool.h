/* The runtime's one thread pool, read from memory. */
#pragma once

#include "capture/runtimes/dotnet/collections.h"
#include "capture/runtimes/runtime.h"

/* Addresses of statics, which the collector never moves. */
struct thread_pool {
    uint64_t instance, work_queue, local_queues;
    uint64_t counts_at;
};

/* False until the program has first used the pool, or if its layout is unknown. */
bool thread_pool_locate(struct thread_pool *thread_pool, struct clr *clr);

/* `length` is the count of a walk. */
void thread_pool_describe(const struct thread_pool *thread_pool, struct heap *heap,
                          struct work_queue *queue, int64_t length);

void thread_pool_walk(const struct thread_pool *thread_pool, struct queue_walk *walk);
