#include "verdict/diagnosis.h"

#include "base/macros.h"

#include <unistd.h>

/* A proof takes no stall time, only a second look that shows the same waits. */
enum { PROOF_QUIET_MS = 30 };

void graphs_solve(struct graphs *graphs, struct snapshot *snapshot, struct criteria criteria)
{
    struct trust proof = {.quiet_ms = MIN(criteria.stall_ms, PROOF_QUIET_MS)};
    /* Half, because the members of a cycle do not all block at the same moment. */
    struct trust inference = {.inference = true, .quiet_ms = criteria.stall_ms / 2};
    graph_solve(&graphs->proven, snapshot, proof);
    graph_solve(&graphs->inferred, snapshot, inference);
}

/* What the waits of a pool's workers lead to. */
struct trail {
    bool itself, other_pool, other_thread, anyone;
    bool lock, socket;
    const char *inferred_from;
};

static struct trail follow(struct graph *graph, const struct pool *pool, enum walk how)
{
    struct trail trail = {0};
    struct node *start = graph_pool(graph, pool);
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
        if (node->need && !trail.inferred_from)
            trail.inferred_from = node->need->inferred_from;
    }
    return trail;
}

static enum cause cause_of_cycle(struct trail trail)
{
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
    if (trail.itself)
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

static bool has_work_waiting(const struct pool *pool)
{
    return pool->queued > 0 || pool->must_not_block ||
           (pool->queued == QUEUE_UNKNOWN && all_await_results(pool));
}

static bool is_doubtful(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (worker->wait.may_pace && !worker->wait.need)
            return true;
    return pool->tentative;
}

static bool is_deadlocked(struct graph *graph, const struct pool *pool, struct diagnosis *result)
{
    if (is_doubtful(pool) || !is_stuck(graph_pool(graph, pool)))
        return false;
    struct trail trail = follow(graph, pool, WALK_STUCK);
    if (!trail.itself && !has_work_waiting(pool))
        return false;

    *result = (struct diagnosis){graph, FINDING_DEADLOCK, cause_of_deadlock(trail), trail.itself,
                                 trail.inferred_from};
    if (graph->trust.inference && !trail.inferred_from)
        result->inferred_from = trail.anyone ? "no thread of the process can go on to end the waits"
                                             : "the pool has stopped adding workers";
    return true;
}

static struct diagnosis stall(struct graph *graph, const struct pool *pool, enum finding_kind kind,
                              const char *inferred_from)
{
    struct trail trail = follow(graph, pool, 0);
    enum cause cause = trail.itself ? cause_of_cycle(trail) : CAUSE_BLOCKED;
    if (pool->steady_ms < pool->stalled_ms)
        cause = CAUSE_GROWTH;
    return (struct diagnosis){graph, kind, cause, trail.itself, inferred_from};
}

/* As in `program | less`: work backs up all through it, and is meant to. */
static bool is_paced_by_reader(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->wait.kind == WAIT_WRITE && thread->wait.fd == STDOUT_FILENO)
            return true;
    return false;
}

struct diagnosis diagnose(struct graphs *graphs, const struct pool *pool, struct criteria criteria)
{
    struct diagnosis result = {0};
    if (!pool_is_all_blocked(pool) || is_deadlocked(&graphs->proven, pool, &result))
        return result;
    if (pool->stalled_ms < criteria.stall_ms)
        return result;

    bool full = pool->max_workers && pool->worker_count >= pool->max_workers;
    bool settled = full || pool->steady_ms >= criteria.stall_ms;
    if (settled && is_deadlocked(&graphs->inferred, pool, &result))
        return result;
    /* It grew only as the stall began, and is about to show whether that is over. */
    if (!settled && pool->stalled_ms - pool->steady_ms < criteria.stall_ms / 4)
        return result;

    struct graph *graph = &graphs->inferred;
    if (!criteria.asked && is_paced_by_reader(graph->snapshot))
        return result;
    bool starved = pool->queued > 0 && pool->starved_ms >= criteria.stall_ms;
    bool doubtful = is_doubtful(pool);
    if (!doubtful && starved)
        return stall(graph, pool, FINDING_STARVATION,
                     "work is queued, and no task has ended or moved data");
    if (!doubtful && pool->must_not_block)
        return stall(graph, pool, FINDING_STARVATION,
                     "every worker is blocked, which this scheduler does not allow for");
    if (criteria.asked && starved)
        return stall(graph, pool, FINDING_SUSPECT,
                     "work seems to be queued, but these threads may be getting on or be no pool");
    if (criteria.asked && pool->queued == QUEUE_UNKNOWN)
        return stall(graph, pool, FINDING_SUSPECT,
                     "these threads are all blocked, and their queue cannot be seen");
    return result;
}
