/* Assigns blame: of the pools that are unwell, which are causes and which their victims. */
#include "verdict/verdict.h"

#include "base/macros.h"
#include "verdict/diagnosis.h"
#include "verdict/parties.h"

#include <utlist.h>

struct trial {
    struct snapshot *snapshot;
    struct graphs graphs;
    struct diagnosis *diagnoses; /* by pool index */
    /* The finding that each pool and thread last appeared in. */
    const struct finding **pool_findings, **thread_findings;
    const struct thread **scratch; /* room for every thread */
    struct finding *findings;
};

static const struct finding **finding_of(struct trial *trial, const struct thread *thread)
{
    return &trial->thread_findings[thread - trial->snapshot->threads];
}

static struct finding *open_finding(struct trial *trial, enum finding_kind kind, enum cause cause,
                                    const char *inferred_from)
{
    struct finding *finding = ARENA_NEW(&trial->snapshot->arena, struct finding);
    *finding = (struct finding){
        .kind = kind,
        .cause = cause,
        .inferred_from = inferred_from,
        .pid = trial->snapshot->pid,
        .program = trial->snapshot->program,
        .caveats = trial->snapshot->caveats,
    };
    DL_APPEND(trial->findings, finding);
    return finding;
}

static void involve_pool(struct trial *trial, struct finding *finding, const struct pool *pool,
                         enum role role)
{
    if (trial->pool_findings[pool->index] == finding)
        return;
    trial->pool_findings[pool->index] = finding;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        *finding_of(trial, worker) = finding;
    struct party *party = party_of_pool(trial->snapshot, pool, role);
    DL_APPEND(finding->parties, party);
}

/* Adds the pools and threads of a walk that the finding lacks. */
static void involve(struct trial *trial, struct finding *finding, const struct node *walk,
                    enum role role)
{
    size_t count = 0;
    for (const struct node *node = walk; node; node = node->next) {
        const struct thread *thread = node->thread;
        if (!thread || *finding_of(trial, thread) == finding)
            continue;
        if (!thread->pool) {
            *finding_of(trial, thread) = finding;
            trial->scratch[count++] = thread;
        } else if (role == ROLE_PARTNER || thread->activity == ACTIVITY_BLOCKED) {
            involve_pool(trial, finding, thread->pool, role);
        }
    }
    struct party *parties = parties_of_threads(trial->snapshot, trial->scratch, count, role);
    DL_CONCAT(finding->parties, parties);
}

/* Every thread that is no idle worker, as a walk would list them. */
static struct node *everyone(struct graph *graph)
{
    struct node *list = NULL;
    FOR_EACH(node, graph->threads, graph->snapshot->thread_count)
        if (!node->thread->pool || node->thread->activity != ACTIVITY_IDLE)
            LL_PREPEND(list, node);
    return list;
}

static enum walk walk_for(const struct diagnosis *diagnosis)
{
    return diagnosis->kind == FINDING_DEADLOCK ? WALK_STUCK : 0;
}

/* Whether it waits for a pool that is as unwell and does not wait for it in turn. */
static bool is_victim(struct trial *trial, const struct pool *pool)
{
    const struct diagnosis *own = &trial->diagnoses[pool->index];
    struct graph *graph = &trial->graphs.inferred;
    struct node *start = graph_pool(graph, pool);

    const struct pool **awaited = NULL;
    size_t count = 0;
    for (struct node *node = graph_walk(graph, start, 0); node; node = node->next) {
        if (!node->pool || node == start)
            continue;
        const struct diagnosis *other = &trial->diagnoses[node->pool->index];
        if (!other->graph || other->kind < own->kind)
            continue;
        if (!awaited)
            awaited = ARENA_ARRAY(&trial->snapshot->arena, const struct pool *, graph->pool_count);
        awaited[count++] = node->pool;
    }
    if (count)
        graph_walk(graph, start, WALK_BACKWARD);
    for (size_t i = 0; i < count; i++)
        if (!was_reached(graph, graph_pool(graph, awaited[i])))
            return true;
    return false;
}

static void charge(struct trial *trial, const struct pool *pool)
{
    const struct diagnosis *diagnosis = &trial->diagnoses[pool->index];
    struct graph *graph = diagnosis->graph, *wide = &trial->graphs.inferred;
    struct finding *finding =
        open_finding(trial, diagnosis->kind, diagnosis->cause, diagnosis->inferred_from);

    involve_pool(trial, finding, pool, ROLE_CAUSE);
    struct node *start = graph_pool(graph, pool);
    involve(trial, finding, graph_walk(graph, start, walk_for(diagnosis)), ROLE_PARTNER);
    bool all_stuck = diagnosis->kind == FINDING_DEADLOCK && is_stuck(&wide->anyone);
    if (all_stuck && !diagnosis->on_cycle && was_reached(graph, &graph->anyone))
        involve(trial, finding, everyone(wide), ROLE_PARTNER);
    involve(trial, finding, graph_walk(wide, graph_pool(wide, pool), WALK_BACKWARD), ROLE_VICTIM);
}

/* With the whole process at a stand, a pool whose waits lead nowhere known is a likelier victim of
 * a deadlock that has been found than a second one. */
static bool is_bystander(const struct trial *trial, const struct diagnosis *diagnosis)
{
    return diagnosis->kind == FINDING_DEADLOCK && !diagnosis->on_cycle && trial->findings;
}

static void charge_pools(struct trial *trial, enum finding_kind kind, bool on_cycle)
{
    for (const struct pool *pool = trial->snapshot->pools; pool; pool = pool->next) {
        const struct diagnosis *diagnosis = &trial->diagnoses[pool->index];
        const struct finding *earlier = trial->pool_findings[pool->index];
        if (!diagnosis->graph || diagnosis->kind != kind || diagnosis->on_cycle != on_cycle ||
            earlier || is_victim(trial, pool))
            continue;
        if (is_bystander(trial, diagnosis))
            involve_pool(trial, trial->findings, pool, ROLE_VICTIM);
        else
            charge(trial, pool);
    }
}

static const struct thread *blocker_of(struct graph *graph, const struct thread *thread)
{
    const struct need *need = thread->wait.need;
    return need && need->kind == NEED_THREAD && is_stuck(graph_thread(graph, thread)) ? need->thread
                                                                                      : NULL;
}

static void charge_lock_cycle(struct trial *trial, const struct thread *member)
{
    struct graph *graph = &trial->graphs.proven;
    struct finding *finding = open_finding(trial, FINDING_DEADLOCK, CAUSE_LOCK_CYCLE, NULL);
    size_t count = 0;
    for (const struct thread *thread = member; *finding_of(trial, thread) != finding;
         thread = blocker_of(graph, thread)) {
        *finding_of(trial, thread) = finding;
        trial->scratch[count++] = thread;
    }
    struct party *party = party_of_threads(trial->snapshot, trial->scratch, count, ROLE_CAUSE);
    DL_APPEND(finding->parties, party);
    involve(trial, finding, graph_walk(graph, graph_thread(graph, member), WALK_BACKWARD),
            ROLE_VICTIM);
    /* A pool that is all in the cycle has been shown, and is no suspect besides. */
    for (struct node *node = graph_walk(graph, graph_thread(graph, member), WALK_BACKWARD); node;
         node = node->next)
        if (node->pool)
            trial->pool_findings[node->pool->index] = finding;
}

/* Each thread waits for one other at most, so a chain that meets itself is a cycle. */
static void charge_lock_cycles(struct trial *trial)
{
    struct snapshot *snapshot = trial->snapshot;
    const struct thread **chain_of =
        ARENA_ARRAY(&snapshot->arena, const struct thread *, snapshot->thread_count);
    FOR_EACH(start, snapshot->threads, snapshot->thread_count) {
        const struct thread *thread = start;
        for (; thread && !chain_of[thread - snapshot->threads];
             thread = blocker_of(&trial->graphs.proven, thread))
            chain_of[thread - snapshot->threads] = start;
        if (thread && chain_of[thread - snapshot->threads] == start && !*finding_of(trial, thread))
            charge_lock_cycle(trial, thread);
    }
}

static void charge_hazard(struct trial *trial, const struct hazard *hazard)
{
    struct arena *arena = &trial->snapshot->arena;
    struct finding *finding =
        open_finding(trial, FINDING_HAZARD, CAUSE_SELF, hazard->inferred_from);
    struct pool *pool = hazard->pool;
    struct task task = {.submitted_at = hazard->submitted_at};
    struct need need = {.kind = NEED_POOL, .pool = pool, .task = &task};
    const struct thread waiter = {
        .tid = hazard->tid,
        .wait = {.kind = hazard->wait, .fd = -1, .need = &need},
        .stack = hazard->stack,
        .pool = pool,
        .activity = ACTIVITY_BLOCKED,
    };
    const struct thread *waiters[] = {&waiter};

    /* The wait is over, so what the workers do by now is beside the point. */
    struct party *party = party_of_pool(trial->snapshot, pool, ROLE_CAUSE);
    party->waiters = party_of_threads(trial->snapshot, waiters, 1, ROLE_CAUSE)->waiters;
    party->waiters->name = arena_strdup(arena, pool->name);
    party->workers = hazard->workers;
    party->blocked = party->self_waiting = 1;
    party->idle = 0;
    party->queued = QUEUE_UNKNOWN;
    party->origins = NULL;
    party->stalled_ms = 0;
    DL_APPEND(finding->parties, party);
    finding->tasks_to_deadlock = MAX(pool->max_workers, hazard->workers);
}

static void try_pools(struct trial *trial, struct criteria criteria)
{
    struct snapshot *snapshot = trial->snapshot;
    struct arena *arena = &snapshot->arena;
    trial->diagnoses = ARENA_ARRAY(arena, struct diagnosis, snapshot->pool_count);
    trial->pool_findings = ARENA_ARRAY(arena, const struct finding *, snapshot->pool_count);
    trial->thread_findings = ARENA_ARRAY(arena, const struct finding *, snapshot->thread_count);
    trial->scratch = ARENA_ARRAY(arena, const struct thread *, snapshot->thread_count);
    graphs_solve(&trial->graphs, snapshot, criteria);
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        trial->diagnoses[pool->index] = diagnose(&trial->graphs, pool, criteria);

    charge_pools(trial, FINDING_DEADLOCK, true);
    charge_pools(trial, FINDING_DEADLOCK, false);
    if (criteria.asked)
        charge_lock_cycles(trial);
    const enum finding_kind weaker[] = {FINDING_STARVATION, FINDING_SUSPECT};
    FOR_EACH(kind, weaker, COUNT_OF(weaker)) {
        charge_pools(trial, *kind, true);
        charge_pools(trial, *kind, false);
    }
}

static int compare_strength(const struct finding *a, const struct finding *b)
{
    return (int)b->kind - (int)a->kind;
}

struct finding *verdict_findings(struct snapshot *snapshot, struct criteria criteria)
{
    struct trial trial = {.snapshot = snapshot};
    bool any_blocked = false;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        any_blocked |= pool_is_all_blocked(pool);
    if (any_blocked || criteria.asked)
        try_pools(&trial, criteria);
    for (const struct hazard *hazard = snapshot->hazards; hazard; hazard = hazard->next)
        charge_hazard(&trial, hazard);
    DL_SORT(trial.findings, compare_strength);
    return trial.findings;
}
