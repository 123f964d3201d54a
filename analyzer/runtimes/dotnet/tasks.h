/* Who waits for what in a .NET process, from its memory. */
#pragma once

#include "runtimes/dotnet/threadpool.h"
#include "runtimes/managed/inquiry.h"

/* 0 before .NET 10, which does not tell. */
int tasks_count_lock_waiters(const struct thread_pool *thread_pool);

/* Enters what each thread waits for: a queued or running task, or a lock's owner. */
void tasks_trace_waits(const struct thread_pool *thread_pool, struct inquiry *inquiry,
                       struct snapshot *snapshot);
