#include "judge/diagnosis.h"

#include "base/macros.h"

/* Of the workers' time. The rest allows for the instants between two tasks and two waits. */
static const double SATURATED_SHARE = 0.9;
/* A pool below this spends more of its time working or idle than blocked. */
static const double STRAINED_SHARE = 0.5;

void graphs_solve(struct graphs *graphs, struct snapshot *snapshot, struct criteria criteria)
{
    struct trust proof = {.quiet_ms = MIN(criteria.stall_ms, PROOF_QUIET_MS)};
    /* Half, because the members of a cycle do not all block at the same moment. */
    struct trust inference = {.inference = true, .quiet_ms = criteria.stall_ms / 2};
    graph_solve(&graphs->proven, snapshot, proof);
    graph_solve(&graphs->inferred, snapshot, inference);
}

/* What the waits of a pool's workers, or of a resource's holders, lead to. */
struct trail {
    bool itself, other_pool, other_thread, anyone;
    bool lock, socket;
    bool holder_wants_more; /* of the resource that it holds */
    const char *inferred_from;
};

static struct trail follow(struct graph *graph, struct node *start, enum walk how)
{
    struct trail trail = {.inferred_from = start->resource ? start->resource->inferred_from : NULL};
    const struct pool *pool = start->pool;
    for (struct node *node = graph_walk(graph, start, how); node; node = node->next) {
        const struct thread *thread = node->thread;
        trail.itself |= node == start;
        trail.anyone |= node == &graph->anyone;
        trail.other_pool |=
            (node->pool && node != start) || (thread && thread->pool && thread->pool != pool);
        trail.other_thread |= thread && !thread->pool;
        if (thread && thread->wait.need) {
            enum wait_kind kind = thread->wait.kind;
            trail.lock |= kind == WAIT_LOCK;
            trail.socket |= thread->wait.fd >= 0 && thread->wait.peer_is_self;
        }
        if (thread && thread->wait.resource)
            trail.holder_wants_more |= resource_is_held_by(thread->wait.resource, thread);
        if (node->resource && !trail.inferred_from)
            trail.inferred_from = node->resource->inferred_from;
        if (node->need && !trail.inferred_from)
            trail.inferred_from = node->need->inferred_from;
    }
    return trail;
}

static enum cause cause_of_cycle(struct trail trail)
{
    if (trail.holder_wants_more)
        return CAUSE_RESOURCE;
    if (trail.socket)
        return CAUSE_SOCKET;
    if (trail.lock)
        return CAUSE_LOCK;
    if (trail.other_pool)
        return CAUSE_POOL_CYCLE;
    return trail.other_thread ? CAUSE_THREAD : CAUSE_SELF;
}

static enum cause cause_of_deadlock(struct trail trail)
{
    if (trail.itself || trail.holder_wants_more)
        return cause_of_cycle(trail);
    if (trail.lock)
        return trail.anyone ? CAUSE_LOCK : CAUSE_LOCK_CYCLE;
    return trail.anyone ? CAUSE_THREAD : cause_of_cycle(trail);
}

static bool all_await_results(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        enum wait_kind kind = worker->wait.kind;
        if (kind != WAIT_RESULT && kind != WAIT_ALL && kind != WAIT_ANY)
            return false;
    }
    return true;
}

static bool has_work_waiting(const struct node *queue)
{
    const struct pool *pool = queue->pool;
    if (!pool)
        return queue->resource->timing.backlog > 0;
    return pool->timing.backlog > 0 ||
           (pool->timing.backlog == QUEUE_UNKNOWN && all_await_results(pool));
}

static bool is_doubtful(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (worker->wait.may_pace && !worker->wait.need)
            return true;
    return pool->tentative;
}

static bool is_deadlocked(struct graph *graph, size_t index, struct diagnosis *result)
{
    struct node *queue = &graph->queues[index];
    if (!is_stuck(queue) || (queue->pool && is_doubtful(queue->pool)))
        return false;
    struct trail trail = follow(graph, queue, WALK_STUCK);
    if (!trail.itself && !has_work_waiting(queue))
        return false;

    *result = (struct diagnosis){graph, FINDING_DEADLOCK, cause_of_deadlock(trail), trail.itself,
                                 trail.inferred_from};
    if (graph->trust.inference && !trail.inferred_from)
        result->inferred_from = trail.anyone ? "no thread of the process can go on to end the waits"
                                             : "the pool has stopped adding workers";
    return true;
}

/* A finding that is weaker than a deadlock. */
static struct diagnosis held_up(struct graphs *graphs, size_t index, enum finding_kind kind,
                                const char *inferred_from)
{
    struct graph *graph = &graphs->inferred;
    struct node *queue = &graph->queues[index];
    struct trail trail = follow(graph, queue, 0);
    enum cause cause =
        trail.itself || trail.holder_wants_more ? cause_of_cycle(trail) : CAUSE_BLOCKED;
    if (queue->pool && queue->pool->timing.steady_ms < queue->pool->timing.stalled_ms &&
        !trail.holder_wants_more)
        cause = CAUSE_GROWTH;
    return (struct diagnosis){graph, kind, cause, trail.itself, inferred_from};
}

bool is_strained(const struct timing *timing, int64_t stall_ms)
{
    return timing->behind_ms > 0 && timing->load.blocked_share >= STRAINED_SHARE &&
           timing->load.delay_ms >= MIN(stall_ms / 2, timing->behind_ms);
}

static const char SATURATION_EVIDENCE[] =
    "the workers are blocked nearly all the time, and the backlog is not draining";

static bool is_saturated(const struct timing *timing, int64_t stall_ms)
{
    /* A stall that is half over is about to show whether it is a starvation. */
    return timing->stalled_ms < stall_ms / 2 && timing->backlog > 0 &&
           timing->behind_ms >= stall_ms && timing->backlog_persists &&
           timing->load.blocked_share >= SATURATED_SHARE && timing->load.delay_ms >= stall_ms;
}

/* As in `program | less`, where work backs up all through the program and is meant to. A service
 * has no such reader, and a worker that sleeps or waits for other I/O is not held by one. */
static bool is_paced_by_reader(struct graph *graph, size_t index)
{
    const struct snapshot *snapshot = graph->snapshot;
    bool any_writer = false;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        any_writer |= writes_to_stdout(thread);
    if (!any_writer || snapshot->clients)
        return false;
    for (const struct node *node = graph_walk(graph, &graph->queues[index], 0); node;
         node = node->next) {
        const struct thread *thread = node->thread;
        if (thread && writes_to_stdout(thread))
            return true;
        if (!thread || thread->wait.need || thread->wait.resource)
            continue;
        enum wait_kind kind = thread->wait.kind;
        bool held_elsewhere = wait_is_io(kind) || (kind == WAIT_SLEEP && !thread->wait.repeats);
        if (!held_elsewhere)
            return true;
    }
    return false;
}

static bool has_settled(const struct pool *pool, int64_t stall_ms)
{
    return pool_is_full(pool) || pool->timing.steady_ms >= stall_ms;
}

bool is_settling(const struct pool *pool, int64_t stall_ms)
{
    return !has_settled(pool, stall_ms) &&
           pool->timing.stalled_ms - pool->timing.steady_ms < stall_ms / 4;
}

/* Every worker has been blocked, with no progress, for the stall time. */
static struct diagnosis diagnose_stall(struct graphs *graphs, const struct pool *pool,
                                       int64_t stall_ms)
{
    const struct timing *timing = &pool->timing;
    struct diagnosis result = {0};
    if (is_settling(pool, stall_ms))
        return result;
    if (has_settled(pool, stall_ms) && is_deadlocked(&graphs->inferred, pool->index, &result))
        return result;

    bool starved = timing->backlog > 0 && timing->starved_ms >= stall_ms;
    bool doubtful = is_doubtful(pool);
    if (!doubtful && starved)
        return held_up(graphs, pool->index, FINDING_STARVATION,
                       timing->backlog_is_clients
                           ? "clients are waiting, and no task has ended or moved data"
                           : "work is queued, and no task has ended or moved data");
    if (starved)
        return held_up(
            graphs, pool->index, FINDING_SUSPECT,
            "work seems to be queued, but these threads may be getting on or be no pool");
    /* An idle runtime parks its threads too, and only its clients can tell the difference. */
    if (timing->backlog == QUEUE_UNKNOWN && !graphs->inferred.snapshot->unread_runtime)
        return held_up(graphs, pool->index, FINDING_SUSPECT,
                       "these threads are all blocked, and their queue cannot be seen");
    return result;
}

static struct diagnosis diagnose_pool(struct graphs *graphs, const struct pool *pool,
                                      int64_t stall_ms)
{
    if (pool_is_all_blocked(pool) && pool->timing.stalled_ms >= stall_ms)
        return diagnose_stall(graphs, pool, stall_ms);
    if (!is_saturated(&pool->timing, stall_ms))
        return (struct diagnosis){0};
    if (pool->tentative)
        return held_up(graphs, pool->index, FINDING_SUSPECT,
                       "work seems to back up, but these threads may be no pool");
    return held_up(graphs, pool->index, FINDING_SATURATION, SATURATION_EVIDENCE);
}

static struct diagnosis diagnose_resource(struct graphs *graphs, size_t index, int64_t stall_ms)
{
    const struct resource *resource = graphs->inferred.queues[index].resource;
    const struct timing *timing = &resource->timing;
    struct diagnosis result = {0};
    if (is_saturated(timing, stall_ms))
        return held_up(graphs, index, FINDING_SATURATION, SATURATION_EVIDENCE);
    if (!timing->stalled || timing->backlog <= 0 || timing->starved_ms < stall_ms ||
        is_deadlocked(&graphs->inferred, index, &result))
        return result;
    return held_up(graphs, index, FINDING_STARVATION,
                   resource_has_leaked(resource)
                       ? "all are lent out, and no thread holds one to give back"
                       : "threads wait for one, and those that hold one are all blocked");
}

struct diagnosis diagnose(struct graphs *graphs, size_t queue, struct criteria criteria)
{
    struct diagnosis result = {0};
    if (is_deadlocked(&graphs->proven, queue, &result))
        return result;
    const struct pool *pool = graphs->inferred.queues[queue].pool;
    result = pool ? diagnose_pool(graphs, pool, criteria.stall_ms)
                  : diagnose_resource(graphs, queue, criteria.stall_ms);
    if (result.graph && result.kind != FINDING_DEADLOCK &&
        is_paced_by_reader(result.graph, queue)) {
        result.kind = FINDING_SUSPECT;
        result.inferred_from = "work has backed up, but perhaps only because nobody reads stdout";
    }
    return result;
}
