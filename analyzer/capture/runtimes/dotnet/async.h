/* Async methods that await one another are one coroutine, whose stack they are. */
#pragma once

#include "capture/runtimes/dotnet/process.h"
#include "capture/runtimes/dotnet/suspended.h"

struct async_chain {
    struct thread *coroutine;
    const struct suspended *innermost, *outermost;
    struct permits permits;
    bool holds;
    struct async_chain *next;
};

struct async_reading {
    struct dotnet_process *process;
    struct snapshot *snapshot;
    struct suspended_methods all;
    struct async_chain *chains;
};

/* As `read_coroutines` of a runtime_reader. */
void dotnet_read_async(struct dotnet_process *process);

/* async_pools.c. Each completes the waits of the chains that it concerns. */

void async_add_semaphores(struct async_reading *reading);
void async_add_http_pools(struct async_reading *reading);
/* Methods that loop over one channel are a pool. */
void async_add_channels(struct async_reading *reading);
