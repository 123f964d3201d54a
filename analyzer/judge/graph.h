/* The wait-for graph of one snapshot, solved by marking whatever can still make progress. */
#pragma once

#include "facts/snapshot.h"

#include <unistd.h>

struct edge {
    struct node *node;
    struct edge *next;
};

/* A thread, a pool, a resource, a need, or the graph's `anyone`. */
struct node {
    struct thread *thread;
    struct pool *pool;
    struct resource *resource;
    const struct need *need;
    struct edge *needs, *needed_by;
    size_t unmet; /* needs that must yet be marked; 0 is the mark of what can make progress */
    unsigned visit;
    struct node *next; /* in the list that a walk returns */
};

/* How far the evidence is believed. */
struct trust {
    bool inference;   /* or proven needs only */
    int64_t quiet_ms; /* whatever has moved more recently than this is taken to be going */
};

struct graph {
    struct snapshot *snapshot;
    struct trust trust;
    struct node *threads; /* in the snapshot's order */
    struct node *queues;  /* what work can queue for: the pools, then the resources, in order */
    size_t queue_count;
    struct node anyone; /* any thread: what a wait of unknown purpose needs */
    struct node *marked;
    unsigned visits;
};

void graph_solve(struct graph *graph, struct snapshot *snapshot, struct trust trust);

struct node *graph_thread(const struct graph *graph, const struct thread *thread);
struct node *graph_pool(const struct graph *graph, const struct pool *pool);
struct node *graph_resource(const struct graph *graph, const struct resource *resource);

static inline bool pool_is_full(const struct pool *pool)
{
    return pool->max_workers && pool->worker_count >= pool->max_workers;
}

/* Whether it waits for a thread that waits for something known in its turn. */
static inline bool thread_begins_chain(const struct thread *thread)
{
    const struct need *need = thread->wait.need;
    const struct need *next = need && need->kind == NEED_THREAD ? need->thread->wait.need : NULL;
    return next && next->kind != NEED_OUTSIDE;
}

static inline bool writes_to_stdout(const struct thread *thread)
{
    return thread->wait.kind == WAIT_WRITE && thread->wait.fd == STDOUT_FILENO;
}

static inline bool is_stuck(const struct node *node)
{
    return node->unmet != 0;
}

enum walk {
    WALK_STUCK = 1 << 0,    /* through stuck nodes only */
    WALK_BACKWARD = 1 << 1, /* to those that need it */
};

/* All that `start` leads to by known needs, nearest first; `start` is among them only if it is on a
 * cycle. A walk ends at `anyone`. The list, and was_reached(), hold until the next walk. */
struct node *graph_walk(struct graph *graph, struct node *start, enum walk how);

static inline bool was_reached(const struct graph *graph, const struct node *node)
{
    return node->visit == graph->visits;
}
