/* Executors, found in the heap by way of their worker threads. */
#pragma once

#include "runtimes/jvm/hotspot.h"
#include "runtimes/managed/inquiry.h"

/* Of one look, and in its arena. */
struct executors {
    struct java_thread *threads;
    size_t thread_count;
    struct executor *all;
    bool timer_pending; /* one of them has a task scheduled for later */
    bool task_waits;    /* one of them has a blocked worker */
};

/* Adds a pool for each. False if not even the threads make sense. */
bool executors_read(struct executors *executors, struct hotspot *vm, struct snapshot *snapshot);

int executors_count_lock_waiters(const struct executors *executors);

/* Enters what each parked thread waits for: a queued or running task, or a lock's owner. */
void executors_trace_waits(const struct executors *executors, struct hotspot *vm,
                           struct inquiry *inquiry, struct snapshot *snapshot);
