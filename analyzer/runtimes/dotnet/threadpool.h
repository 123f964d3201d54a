/* The runtime's one thread pool, read from memory. */
#pragma once

#include "runtimes/dotnet/clr.h"
#include "runtimes/managed/reach.h"

#define THREAD_POOL_NAME "ThreadPool"
#define THREAD_POOL_LIBRARY ".NET ThreadPool"
#define THREAD_POOL_STOPGAP "raise the limits with ThreadPool.SetMinThreads and SetMaxThreads"

struct thread_pool {
    struct clr *clr;
    /* Addresses of statics, which the collector never moves. */
    uint64_t instance, work_queue, local_queues;
    uint64_t counts_at, head_at, tail_at;

    /* Of the current look. */
    struct pool *pool; /* NULL while it has no workers */
    bool task_waits;   /* more workers are inside tasks than are running */
    struct clr_thread *threads;
    size_t thread_count;
};

/* False until the program has first used the pool, or if its layout is unknown. */
bool thread_pool_locate(struct thread_pool *thread_pool, struct clr *clr);

/* Adds the pool to the snapshot. */
void thread_pool_read(struct thread_pool *thread_pool, struct snapshot *snapshot);

/* Makes each queued work item a root. */
void thread_pool_follow_queues(const struct thread_pool *thread_pool, struct reach *reach);
