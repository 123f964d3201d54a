#include "judge/diagnosis.h"

#include "base/macros.h"
#include "judge/clients.h"
#include "judge/graph.h"

/* Of the workers' time. The rest allows for the instants between two tasks and two waits. */
static const double SATURATED_SHARE = 0.9;
/* A pool below this spends more of its time working or idle than blocked. */
static const double STRAINED_SHARE = 0.5;

static const char SATURATION_EVIDENCE[] =
    "the workers are blocked nearly all the time, and the backlog is not draining";

/* What the waits of a queue's members lead to. */
struct trail {
    bool itself, other_pool, other_thread, anyone;
    bool lock, socket;
    bool holder_wants_more; /* of the resource that it holds */
    const char *inferred_from;
};

static void note_waiter(struct trail *trail, const struct waiter *waiter, const struct queue *start)
{
    bool is_own = start->pool && is_member(waiter, start);
    trail->other_pool |= waiter->pool && !is_own;
    trail->other_thread |= !waiter->pool && !is_own;
    trail->lock |= want_of(waiter) && waiter->thread->wait.kind == WAIT_LOCK;
    trail->holder_wants_more |= waiter->resource && is_member(waiter, waiter->resource);
}

static struct trail follow(struct scene *scene, struct queue *start, struct walk how)
{
    struct trail trail = {.inferred_from = start->inferred_from};
    for (struct node *node = graph_walk(scene, &start->node, how); node; node = node->next) {
        const struct queue *queue = as_queue(node);
        const struct want *want = as_want(node);
        trail.itself |= queue == start;
        trail.anyone |= as_host(node) != NULL;
        trail.other_pool |= queue && queue->pool && queue != start;
        if (as_waiter(node))
            note_waiter(&trail, as_waiter(node), start);
        const struct wait *wait = as_waiter(node) ? &as_waiter(node)->thread->wait : NULL;
        trail.socket |= wait && wait->link && wait->link->listener && want_of(as_waiter(node));
        if (!trail.inferred_from && (queue || want))
            trail.inferred_from = queue ? queue->inferred_from : want->inferred_from;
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

static bool has_work_waiting(const struct queue *queue)
{
    if (queue->timing.backlog != QUEUE_UNKNOWN)
        return queue->timing.backlog > 0;
    FOR_EACH(worker, queue->members, queue->count) {
        enum wait_kind kind = (*worker)->thread->wait.kind;
        if (kind != WAIT_RESULT && kind != WAIT_ALL && kind != WAIT_ANY)
            return false;
    }
    return true;
}

/* Why it can be no more than a suspect; NULL if it can. */
static const char *doubt_about(const struct queue *queue, enum trust trust)
{
    if (!queue->pool) {
        bool keeps_clients = clients_of(queue).unanswered > 0;
        return queue->count || queue_has_leaked(queue) || keeps_clients
                   ? NULL
                   : "no holder can be seen, and one may be at work";
    }
    const struct pool *pool = queue->pool;
    if (pool->tentative)
        return pool->doubt ?: "these threads may be no pool";
    FOR_EACH(worker, queue->members, queue->count) {
        if ((*worker)->activity == ACTIVITY_UNKNOWN)
            return "it is not known whether all of these threads are inside a task";
        const struct wait *wait = &(*worker)->thread->wait;
        if (wait->may_pace && !wait->need && !queue->timing.backlog_is_clients)
            return "these threads may be getting on";
    }
    /* What is proven of the waits holds whether or not the queue could be counted this time. */
    return trust == TRUST_INFERENCE && pool->queued == QUEUE_UNKNOWN ? pool->doubt : NULL;
}

static struct diagnosis deadlock_of(struct scene *scene, struct queue *queue, enum trust trust)
{
    if (!is_stuck(&queue->node, trust) || doubt_about(queue, trust))
        return (struct diagnosis){0};
    struct trail trail = follow(scene, queue, (struct walk){.only_stuck = true, .trust = trust});
    if (!trail.itself && !has_work_waiting(queue))
        return (struct diagnosis){0};
    if (trust == TRUST_INFERENCE && !trail.inferred_from)
        trail.inferred_from = trail.anyone ? "no thread of the process can go on to end the waits"
                                           : "the pool has stopped adding workers";
    return (struct diagnosis){
        true, trust, FINDING_DEADLOCK, cause_of_deadlock(trail), trail.itself, trail.inferred_from};
}

/* A finding that is weaker than a deadlock. */
static struct diagnosis held_up(struct scene *scene, struct queue *queue, enum finding_kind kind,
                                const char *inferred_from)
{
    struct trail trail = follow(scene, queue, (struct walk){0});
    enum cause cause = queue->kind == QUEUE_CROWD ? CAUSE_PILE_UP : CAUSE_BLOCKED;
    if (trail.itself || trail.holder_wants_more)
        cause = cause_of_cycle(trail);
    if (queue->pool && queue->timing.steady_ms < queue->timing.stalled_ms &&
        !trail.holder_wants_more)
        cause = CAUSE_GROWTH;
    const char *doubt = kind == FINDING_SUSPECT ? NULL : doubt_about(queue, TRUST_INFERENCE);
    if (doubt)
        inferred_from = arena_printf(scene->arena, "work seems to back up, but %s", doubt);
    return (struct diagnosis){true,  TRUST_INFERENCE, doubt ? FINDING_SUSPECT : kind,
                              cause, trail.itself,    inferred_from};
}

bool is_strained(const struct timing *timing, int64_t stall_ms)
{
    return timing->behind_ms > 0 && timing->load.blocked_share >= STRAINED_SHARE &&
           timing->load.delay_ms >= MIN(stall_ms / 2, timing->behind_ms);
}

static bool is_saturated(const struct timing *timing, int64_t stall_ms)
{
    /* A stall that is half over is about to show whether it is a starvation. */
    return timing->stalled_ms < stall_ms / 2 && timing->backlog > 0 &&
           timing->behind_ms >= stall_ms && timing->backlog_persists &&
           timing->load.blocked_share >= SATURATED_SHARE && timing->load.delay_ms >= stall_ms;
}

/* As in `program | less`, where work backs up all through the program and is meant to. A service
 * has no such reader, and a worker that sleeps or waits for other I/O is not held by one. */
static bool is_paced_by_reader(struct scene *scene, struct queue *queue)
{
    const struct host *host = queue->host;
    bool any_writer = false;
    FOR_EACH(waiter, host->waiters, host->count)
        any_writer |= writes_to_stdout(waiter);
    if (!any_writer || host->service)
        return false;
    for (const struct node *node =
             graph_walk(scene, &queue->node, (struct walk){.stays_home = true});
         node; node = node->next) {
        const struct waiter *waiter = as_waiter(node);
        if (waiter && writes_to_stdout(waiter))
            return true;
        if (!waiter || waiter->thread->wait.need || waiter->resource)
            continue;
        const struct wait *wait = &waiter->thread->wait;
        if (!wait_is_io(wait->kind) && (wait->kind != WAIT_SLEEP || wait->repeats))
            return true;
    }
    return false;
}

static bool has_settled(const struct queue *queue, int64_t stall_ms)
{
    return queue->resource || queue_is_full(queue) || queue->timing.steady_ms >= stall_ms;
}

bool is_settling(const struct queue *queue, int64_t stall_ms)
{
    return !has_settled(queue, stall_ms) &&
           queue->timing.stalled_ms - queue->timing.steady_ms < stall_ms / 4;
}

static const char *starvation_evidence(const struct queue *queue)
{
    if (queue_has_leaked(queue))
        return "all are lent out, and nothing holds one to give back";
    if (queue->resource)
        return queue->count ? "others wait for one, and those that hold one are all blocked"
                            : "none has been given back to those that wait for one";
    if (queue->kind == QUEUE_CROWD)
        return "each of these serves a client, and all stay in the same wait";
    return queue->timing.backlog_is_clients
               ? "clients are waiting, and no task has ended or moved data"
               : "work is queued, and no task has ended or moved data";
}

/* It has leaked, and those that wait for it will not give up. */
static bool is_lost_for_good(const struct queue *queue)
{
    for (const struct edge *edge = queue->node.needed_by; edge; edge = edge->next)
        if (as_waiter(edge->node) && as_waiter(edge->node)->thread->wait.expires)
            return false;
    return queue_has_leaked(queue);
}

/* No member has been free, and none has made progress, for the stall time. */
static struct diagnosis diagnose_stall(struct scene *scene, struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    int64_t stall_ms = scene->stall_ms;
    bool is_starved = timing->backlog > 0 && timing->starved_ms >= stall_ms;
    struct diagnosis result = {0};
    if (is_settling(queue, stall_ms) || (queue->resource && !is_starved))
        return result;
    if (has_settled(queue, stall_ms))
        result = deadlock_of(scene, queue, TRUST_INFERENCE);
    if (result.is_sick)
        return result;
    if (is_starved)
        return held_up(scene, queue,
                       is_lost_for_good(queue) ? FINDING_DEADLOCK : FINDING_STARVATION,
                       starvation_evidence(queue));
    /* An idle runtime parks its threads too, and only its clients can tell the difference. */
    if (timing->backlog != QUEUE_UNKNOWN || queue->host->facts->unread_runtime)
        return result;
    const char *doubt = queue->pool->doubt;
    return held_up(scene, queue, FINDING_SUSPECT,
                   arena_printf(scene->arena,
                                "these threads are all blocked, and their queue cannot be seen%s%s",
                                doubt ? ": " : "", doubt ?: ""));
}

struct diagnosis diagnose(struct scene *scene, struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    struct diagnosis result = {0};
    if (queue->kind == QUEUE_RELAY || (queue->kind == QUEUE_CROWD && !timing->stalled))
        return result;
    result = deadlock_of(scene, queue, TRUST_PROOF);
    if (result.is_sick)
        return result;
    bool all_wait = queue->resource || queue_is_all_held(queue);
    if (all_wait && timing->stalled && timing->stalled_ms >= scene->stall_ms)
        result = diagnose_stall(scene, queue);
    else if (is_saturated(timing, scene->stall_ms))
        result = held_up(scene, queue, FINDING_SATURATION, SATURATION_EVIDENCE);
    if (result.is_sick && result.kind != FINDING_DEADLOCK && is_paced_by_reader(scene, queue)) {
        result.kind = FINDING_SUSPECT;
        result.inferred_from = "work has backed up, but perhaps only because nobody reads stdout";
    }
    return result;
}
