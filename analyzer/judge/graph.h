/* Solves the graph, by marking whatever can still go on until no more can. */
#pragma once

#include "judge/scene.h"

#include <unistd.h>

/* A proof takes no stall time, only a second look that shows the same waits. */
enum { PROOF_QUIET_MS = 30 };

void graph_add_edge(struct scene *scene, struct node *from, struct node *to);

/* The waiters have their wants by now. This adds the other edges, and sets every node's `unmet`. */
void graph_solve(struct scene *scene);

static inline bool is_stuck(const struct node *node, enum trust trust)
{
    return node->unmet[trust] != 0;
}

/* NULL if nothing is known of what it waits for, or if that is a resource. */
static inline struct want *want_of(const struct waiter *waiter)
{
    return waiter->node.needs ? as_want(waiter->node.needs->node) : NULL;
}

/* The one waiter that it waits for, or NULL. */
static inline struct waiter *blocker_of(const struct waiter *waiter)
{
    const struct want *want = want_of(waiter);
    const struct edge *needs = want ? want->node.needs : NULL;
    return needs && !needs->next ? as_waiter(needs->node) : NULL;
}

/* Who stands for the far end of a link, which is a waiter or a whole process; or NULL. */
static inline struct waiter *waiter_at(const struct node *end)
{
    return as_host(end) ? as_host(end)->way_out : as_waiter(end);
}

/* Once the graph is solved. A waiter may be a member of several queues. */
static inline bool is_member(const struct waiter *waiter, const struct queue *queue)
{
    for (const struct edge *edge = waiter->node.needed_by; edge; edge = edge->next)
        if (edge->node == &queue->node)
            return true;
    return false;
}

static inline bool writes_to_stdout(const struct waiter *waiter)
{
    return waiter->thread->wait.kind == WAIT_WRITE && waiter->thread->wait.fd == STDOUT_FILENO;
}

struct walk {
    bool backward;   /* to those that need it */
    bool only_stuck; /* as far as `trust` goes */
    enum trust trust;
    bool stays_home; /* it crosses no link */
};

/* All that `start` leads to, nearest first; `start` is among them only if it is on a cycle. A walk
 * ends at a host. The list, and was_reached(), hold until the next walk. */
struct node *graph_walk(struct scene *scene, struct node *start, struct walk how);

static inline bool was_reached(const struct scene *scene, const struct node *node)
{
    return node->visit == scene->visits;
}
