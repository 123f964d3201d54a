#include "judge/graph.h"

#include "base/macros.h"
#include "judge/standstill.h"

#include <utlist.h>

struct solver {
    enum trust trust;
    int64_t quiet_ms; /* whatever has moved more recently than this is taken to be going */
    struct node *marked;
};

void graph_add_edge(struct scene *scene, struct node *from, struct node *to)
{
    struct edge *pair = ARENA_ARRAY(scene->arena, struct edge, 2);
    pair[0] = (struct edge){to, from->needs};
    pair[1] = (struct edge){from, to->needed_by};
    from->needs = &pair[0];
    to->needed_by = &pair[1];
}

static void require(struct solver *solver, struct node *node, unsigned needs)
{
    node->unmet[solver->trust] = needs;
    if (!needs)
        LL_PREPEND(solver->marked, node);
}

static bool believes(const struct solver *solver, const char *inferred_from)
{
    return !inferred_from || solver->trust == TRUST_INFERENCE;
}

static void require_wants(struct solver *solver, const struct node *parent)
{
    for (const struct edge *edge = parent->needs; edge; edge = edge->next) {
        struct want *want = as_want(edge->node);
        if (!want)
            continue;
        unsigned needs = 0;
        for (const struct edge *part = want->node.needs; part; part = part->next)
            needs = want->needs_all ? needs + 1 : 1;
        bool binds = !want->may_be_met && believes(solver, want->inferred_from);
        require(solver, &want->node, binds ? needs : 0);
        require_wants(solver, &want->node);
    }
}

static bool may_go_on(const struct solver *solver, const struct waiter *waiter)
{
    const struct wait *wait = &waiter->thread->wait;
    const struct want *want = want_of(waiter);
    bool is_followed = want || waiter->resource;
    if (wait->kind == WAIT_NONE || waiter->activity == ACTIVITY_RUNNING ||
        waiter->activity == ACTIVITY_UNKNOWN)
        return true;
    if (wait->expires && !(is_followed && wait->repeats))
        return true;
    /* Whatever else would end the wait, so would whoever reads the output. */
    if (writes_to_stdout(waiter) && !(want && want->link))
        return true;
    /* One look is not atomic: only a wait that has lasted is sure to overlap the others. */
    bool works = waiter->pool && waiter->activity == ACTIVITY_BLOCKED;
    if (MAX(waiter->still_ms, works ? waiter->pool->timing.stalled_ms : 0) < solver->quiet_ms)
        return true;
    if (is_followed)
        return false;
    /* A question that is still open may be the one that shows how this wait ends. But that every
     * native thread waits with no timeout is the kernel's word. */
    const struct standstill *standstill = &waiter->host->standstill;
    bool is_sure = standstill->holds && !standstill->but_for_retries && !waiter->thread->managed;
    return solver->trust == TRUST_PROOF || (waiter->host->facts->doubt && !is_sure) ||
           wait->kind == WAIT_SLEEP || wakes_by_itself(waiter);
}

static bool may_grow(const struct solver *solver, const struct queue *queue)
{
    if (queue_is_full(queue))
        return false;
    if (queue->pool->can_grow)
        return true;
    if (solver->trust == TRUST_INFERENCE)
        return queue->timing.steady_ms < solver->quiet_ms;
    /* Most pools whose limit is unknown have a fixed size, so a proof waits for a sign of more. */
    return queue->pool->max_workers || queue->timing.grows_when_stalled;
}

/* Whether it can go on only when one of its members does. */
static bool is_exhausted(const struct solver *solver, const struct queue *queue)
{
    if (queue->kind == QUEUE_RELAY)
        return queue->all_members_known && solver->trust == TRUST_INFERENCE;
    if (queue->resource)
        return believes(solver, queue->inferred_from) && queue->all_members_known && queue->count;
    return queue_is_all_held(queue) && queue->timing.stalled_ms >= solver->quiet_ms &&
           !may_grow(solver, queue);
}

static void solve(struct scene *scene, struct solver solver)
{
    FOR_EACH(host, scene->hosts, scene->host_count) {
        const struct snapshot *facts = host->facts;
        require(&solver, &host->node,
                host->count && !facts->has_unread_coroutines && !facts->unread_runtime);
        FOR_EACH(waiter, host->waiters, host->count) {
            require(&solver, &waiter->node, !may_go_on(&solver, waiter));
            require_wants(&solver, &waiter->node);
        }
    }
    for (struct queue *queue = scene->queues; queue; queue = queue->next) {
        require(&solver, &queue->node, is_exhausted(&solver, queue));
        require_wants(&solver, &queue->node);
    }
    while (solver.marked) {
        struct node *node = solver.marked;
        solver.marked = node->next;
        for (struct edge *edge = node->needed_by; edge; edge = edge->next)
            if (is_stuck(edge->node, solver.trust))
                require(&solver, edge->node, edge->node->unmet[solver.trust] - 1);
    }
}

void graph_solve(struct scene *scene)
{
    FOR_EACH_WAITER(waiter, scene) {
        if (!waiter->node.needs)
            graph_add_edge(scene, &waiter->node,
                           waiter->resource ? &waiter->resource->node : &waiter->host->node);
        if (!waiter->thread->is_housekeeping)
            graph_add_edge(scene, &waiter->host->node, &waiter->node);
    }
    for (struct queue *queue = scene->queues; queue; queue = queue->next)
        FOR_EACH(member, queue->members, queue->count)
            graph_add_edge(scene, &queue->node, &(*member)->node);
    solve(scene, (struct solver){TRUST_PROOF, .quiet_ms = MIN(scene->stall_ms, PROOF_QUIET_MS)});
    /* Half, because the members of a cycle do not all block at the same moment. */
    solve(scene, (struct solver){TRUST_INFERENCE, .quiet_ms = scene->stall_ms / 2});
}

struct node *graph_walk(struct scene *scene, struct node *start, struct walk how)
{
    struct node *first = NULL, **tail = &first;
    scene->visits++;
    struct node **cursor = &first;
    for (struct node *node = start; node; node = *cursor, cursor = node ? &node->next : NULL) {
        if (as_host(node) || (how.stays_home && as_want(node) && as_want(node)->link))
            continue;
        for (struct edge *edge = how.backward ? node->needed_by : node->needs; edge;
             edge = edge->next) {
            if (was_reached(scene, edge->node) ||
                (how.only_stuck && !is_stuck(edge->node, how.trust)))
                continue;
            edge->node->visit = scene->visits;
            edge->node->next = NULL;
            *tail = edge->node;
            tail = &edge->node->next;
        }
    }
    return first;
}
