/* What the clients that wait on a process's listening sockets say about it. */
#pragma once

#include "facts/snapshot.h"

/* Of all its listeners together. */
struct waiting_clients clients_total(const struct snapshot *snapshot);

/* Whether the requests that nobody has read can be taken to wait for this pool. */
bool clients_wait_for(const struct snapshot *snapshot, const struct pool *pool, int64_t stall_ms);

/* The clients that stand in for a queue that cannot be read; 0 if none do. */
int64_t clients_as_backlog(const struct snapshot *snapshot, const struct pool *pool,
                           int64_t stall_ms);

/* Whether they are the backlog of a pool, whose verdict then covers them. */
bool clients_are_explained(const struct snapshot *snapshot, int64_t stall_ms);

/* Whether some have waited for `least_ms` in a way that a healthy service does not explain. */
bool clients_go_unserved(const struct snapshot *snapshot, int64_t least_ms);

/* A busy service always has a few clients that have only just arrived. */
static inline int64_t clients_notable_ms(int64_t stall_ms)
{
    return stall_ms / 8;
}
