/* What the reader knows of one .NET process. */
#pragma once

#include "capture/runtimes/dotnet/permits.h"
#include "capture/runtimes/dotnet/threadpool.h"

/* The loop of a thread outside the thread pool, from its last stack. */
struct dotnet_loop {
    char function[128];      /* empty if it has none */
    struct definition field; /* that holds its collection; no token if a variable does */
    uint64_t slot;           /* of the stack, which last led to the collection */
    uint64_t searched_wakeups;
};

/* What a search of the stacks and the heap found that a thread waits for. */
struct traced_wait {
    uint64_t wakeups, sp, taken; /* of the thread and its queue at that time */
    pid_t runner;                /* of the task, or the owner of a lock; or 0 */
    pid_t queue_worker;          /* any worker of the queue that the task is in; or 0 */
    char task[128];              /* empty if unknown */
    bool is_lock;
    uint64_t semaphore, event;
};

enum { SAMPLED_VARIABLE_BYTES = 1024 };

struct dotnet_thread {
    struct dotnet_loop loop;
    struct permits permits; /* by its last stack */
    struct traced_wait traced;
    uint32_t *variables; /* a copy from its last timed wait, or NULL */
    uint64_t variables_wakeups, variables_changes, attempt;

    /* Of this look. */
    struct runtime_thread *facts;
    uint64_t address; /* of the runtime's record of it; 0 if that cannot be read */
};

struct dotnet_process {
    struct clr clr;
    struct thread_pool thread_pool;
    uint64_t head_at, tail_at, monitor_owner_at; /* offsets, found on first use */
    struct id_table threads;                     /* by inner tid */
    int64_t trace_due_us;
    uint64_t anchor; /* a static that refers to an object in the heap */

    /* Of this look. */
    struct runtime_view *view;
    struct work_queue *pool_queue; /* NULL while the thread pool has no workers */
    struct id_table events;        /* the coroutine that will set each, by its address */
};

/* Calls `visit` for the objects in the first `limit` items of a queue. Returns how many it has. */
int64_t dotnet_walk_queue(struct dotnet_process *process, const struct work_queue *queue,
                          void (*visit)(void *context, struct object object), void *context,
                          int64_t limit);

int64_t dotnet_collection_length(struct dotnet_process *process, struct object collection);

/* Whether it is a race between tasks, so that what continues it needs no particular one. */
bool dotnet_has_other_way(struct object promise);

/* Calls `visit` for each word near the top of a thread's stack that may be an object's address,
 * from the innermost on, until it returns false. */
void dotnet_scan_stack(struct heap *heap, const struct thread *thread,
                       bool (*visit)(void *context, uint64_t slot, uint64_t word), void *context);
