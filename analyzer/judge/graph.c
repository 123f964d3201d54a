#include "judge/graph.h"

#include "base/macros.h"

#include <utlist.h>

struct node *graph_thread(const struct graph *graph, const struct thread *thread)
{
    return &graph->threads[thread - graph->snapshot->threads];
}

struct node *graph_pool(const struct graph *graph, const struct pool *pool)
{
    return &graph->queues[pool->index];
}

struct node *graph_resource(const struct graph *graph, const struct resource *resource)
{
    struct node *node = &graph->queues[graph->snapshot->pool_count];
    for (const struct resource *each = graph->snapshot->resources; each != resource;
         each = each->next)
        node++;
    return node;
}

static void add_edge(struct graph *graph, struct node *from, struct node *to)
{
    struct edge *pair = ARENA_ARRAY(&graph->snapshot->arena, struct edge, 2);
    pair[0] = (struct edge){to, from->needs};
    pair[1] = (struct edge){from, to->needed_by};
    from->needs = &pair[0];
    to->needed_by = &pair[1];
}

static void require(struct graph *graph, struct node *node, size_t needs)
{
    node->unmet = needs;
    if (!needs)
        LL_PREPEND(graph->marked, node);
}

static struct node *add_need(struct graph *graph, const struct need *need)
{
    struct node *node = ARENA_NEW(&graph->snapshot->arena, struct node);
    node->need = need;
    size_t edges = 0;
    if (need->kind == NEED_POOL) {
        /* With nothing queued, a guess that the thread waits for the queue is wrong. */
        bool refuted = need->inferred_from && need->pool->timing.backlog == 0;
        add_edge(graph, node, refuted ? &graph->anyone : graph_pool(graph, need->pool));
        edges++;
    } else if (need->kind == NEED_THREAD) {
        add_edge(graph, node, graph_thread(graph, need->thread));
        edges++;
    }
    for (const struct need *part = need->parts; part; part = part->next, edges++)
        add_edge(graph, node, add_need(graph, part));

    bool believed = !need->inferred_from || graph->trust.inference;
    require(graph, node, !believed ? 0 : need->kind == NEED_ALL ? edges : MIN(edges, 1));
    return node;
}

static bool may_go_on(const struct thread *thread, struct trust trust)
{
    const struct wait *wait = &thread->wait;
    bool followed = wait->need || wait->resource;
    bool retries = followed && wait->repeats;
    bool blocked = thread->pool && thread->activity == ACTIVITY_BLOCKED;
    if (wait->kind == WAIT_NONE || (thread->pool && thread->activity == ACTIVITY_RUNNING))
        return true;
    /* Whatever else would end the wait, so would whoever reads the output. */
    if ((wait->expires && !retries) || writes_to_stdout(thread))
        return true;
    /* One look is not atomic: only a wait that has lasted is sure to overlap the others. */
    int64_t quiet_ms =
        blocked ? MAX(thread->still_ms, thread->pool->timing.stalled_ms) : thread->still_ms;
    if (quiet_ms < trust.quiet_ms)
        return true;
    return !followed && (!trust.inference || wait->kind == WAIT_SLEEP || wait_is_io(wait->kind));
}

static void add_thread(struct graph *graph, struct thread *thread)
{
    struct node *node = graph_thread(graph, thread);
    node->thread = thread;
    if (thread->wait.need)
        add_edge(graph, node, add_need(graph, thread->wait.need));
    else if (thread->wait.resource)
        add_edge(graph, node, graph_resource(graph, thread->wait.resource));
    else if (!may_go_on(thread, graph->trust))
        add_edge(graph, node, &graph->anyone);
    add_edge(graph, &graph->anyone, node);
    require(graph, node, !may_go_on(thread, graph->trust));
}

static bool may_grow(const struct pool *pool, struct trust trust)
{
    if (pool_is_full(pool))
        return false;
    if (pool->can_grow)
        return true;
    if (trust.inference)
        return pool->timing.steady_ms < trust.quiet_ms;
    /* Most pools whose limit is unknown have a fixed size, so a proof waits for a sign of more. */
    return pool->max_workers || pool->timing.grows_when_stalled;
}

static void add_pool(struct graph *graph, struct pool *pool)
{
    struct node *node = graph_pool(graph, pool);
    node->pool = pool;
    for (struct thread *worker = pool->workers; worker; worker = worker->next)
        add_edge(graph, node, graph_thread(graph, worker));
    bool stalled = pool_is_all_blocked(pool) && pool->timing.stalled_ms >= graph->trust.quiet_ms;
    require(graph, node, stalled && !may_grow(pool, graph->trust));
}

/* Any one holder that goes on may give one back. */
static void add_resource(struct graph *graph, struct resource *resource)
{
    struct node *node = graph_resource(graph, resource);
    node->resource = resource;
    FOR_EACH(holder, resource->holders, resource->holder_count)
        add_edge(graph, node, graph_thread(graph, *holder));
    bool believed = !resource->inferred_from || graph->trust.inference;
    require(graph, node, believed && resource->all_holders_known && resource->holder_count);
}

static void spread_marks(struct graph *graph)
{
    while (graph->marked) {
        struct node *node = graph->marked;
        graph->marked = node->next;
        for (struct edge *edge = node->needed_by; edge; edge = edge->next)
            if (is_stuck(edge->node))
                require(graph, edge->node, edge->node->unmet - 1);
    }
}

void graph_solve(struct graph *graph, struct snapshot *snapshot, struct trust trust)
{
    size_t queues = snapshot->pool_count;
    for (const struct resource *each = snapshot->resources; each; each = each->next)
        queues++;
    *graph = (struct graph){
        .snapshot = snapshot,
        .trust = trust,
        .threads = ARENA_ARRAY(&snapshot->arena, struct node, snapshot->thread_count),
        .queues = ARENA_ARRAY(&snapshot->arena, struct node, queues),
        .queue_count = queues,
    };
    require(graph, &graph->anyone, 1);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        add_thread(graph, thread);
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next)
        add_pool(graph, pool);
    for (struct resource *resource = snapshot->resources; resource; resource = resource->next)
        add_resource(graph, resource);
    spread_marks(graph);
}

struct node *graph_walk(struct graph *graph, struct node *start, enum walk how)
{
    struct node *first = NULL, **tail = &first;
    graph->visits++;
    struct node **cursor = &first;
    for (struct node *node = start; node; node = *cursor, cursor = node ? &node->next : NULL) {
        if (node == &graph->anyone)
            continue;
        for (struct edge *edge = how & WALK_BACKWARD ? node->needed_by : node->needs; edge;
             edge = edge->next) {
            if (was_reached(graph, edge->node) || (how & WALK_STUCK && !is_stuck(edge->node)))
                continue;
            edge->node->visit = graph->visits;
            edge->node->next = NULL;
            *tail = edge->node;
            tail = &edge->node->next;
        }
    }
    return first;
}
