/* Assigns blame: of the pools and resources that are unwell, which are causes and which victims. */
#include "judge/verdict.h"

#include "base/macros.h"
#include "judge/clients.h"
#include "judge/diagnosis.h"
#include "judge/parties.h"

#include <utlist.h>

struct analysis {
    struct snapshot *snapshot;
    struct graphs graphs;
    struct diagnosis *diagnoses; /* by index among the graphs' queues */
    /* The finding that each queue and thread last appeared in. */
    const struct finding **queue_findings, **thread_findings;
    const struct thread **scratch; /* room for every thread */
    struct finding *findings;
};

static const struct finding **finding_of(struct analysis *analysis, const struct thread *thread)
{
    return &analysis->thread_findings[thread - analysis->snapshot->threads];
}

static struct waiting_clients *copy_waiting_clients(struct snapshot *snapshot)
{
    struct waiting_clients *list = NULL;
    for (const struct waiting_clients *each = snapshot->clients; each; each = each->next) {
        if (!each->unread && !each->unanswered)
            continue;
        struct waiting_clients *copy = ARENA_NEW(&snapshot->arena, struct waiting_clients);
        *copy = *each;
        DL_APPEND(list, copy);
    }
    return list;
}

static struct finding *add_finding(struct analysis *analysis, enum finding_kind kind,
                                   enum cause cause, const char *inferred_from)
{
    struct snapshot *snapshot = analysis->snapshot;
    struct finding *finding = ARENA_NEW(&snapshot->arena, struct finding);
    *finding = (struct finding){
        .kind = kind,
        .cause = cause,
        .inferred_from = inferred_from,
        .pid = snapshot->pid,
        .program = snapshot->program,
        .clients = kind == FINDING_HAZARD ? NULL : copy_waiting_clients(snapshot),
        .caveats = snapshot->caveats,
    };
    DL_APPEND(analysis->findings, finding);
    return finding;
}

static void involve_queue(struct analysis *analysis, struct finding *finding, size_t index,
                          enum role role)
{
    if (analysis->queue_findings[index] == finding)
        return;
    analysis->queue_findings[index] = finding;
    const struct node *queue = &analysis->graphs.inferred.queues[index];
    for (const struct edge *worker = queue->needs; worker; worker = worker->next)
        *finding_of(analysis, worker->node->thread) = finding;
    struct party *party = queue->pool
                              ? party_of_pool(analysis->snapshot, queue->pool, role)
                              : party_of_resource(analysis->snapshot, queue->resource, role);
    if (role == ROLE_CAUSE && finding->kind == FINDING_SATURATION)
        party->stalled_ms = (queue->pool ? queue->pool->timing : queue->resource->timing).behind_ms;
    DL_APPEND(finding->parties, party);
}

/* Adds the pools, resources and threads of a walk that the finding lacks. */
static void involve(struct analysis *analysis, struct finding *finding, const struct graph *graph,
                    const struct node *walk, enum role role)
{
    size_t count = 0;
    for (const struct node *node = walk; node; node = node->next) {
        const struct thread *thread = node->thread;
        if (node->resource && node->resource->timing.backlog > 0)
            involve_queue(analysis, finding, node - graph->queues, role);
        if (!thread || *finding_of(analysis, thread) == finding)
            continue;
        if (!thread->pool) {
            *finding_of(analysis, thread) = finding;
            analysis->scratch[count++] = thread;
        } else if (role == ROLE_PARTNER || thread->activity == ACTIVITY_BLOCKED) {
            involve_queue(analysis, finding, thread->pool->index, role);
        }
    }
    struct party *parties = parties_of_threads(analysis->snapshot, analysis->scratch, count, role);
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

/* Whether it waits for a pool or resource that is as unwell and does not wait for it in turn. */
static bool is_victim(struct analysis *analysis, size_t index)
{
    struct graph *graph = &analysis->graphs.inferred;
    struct node *start = &graph->queues[index];
    const struct node **awaited = NULL;
    size_t count = 0;
    for (struct node *node = graph_walk(graph, start, 0); node; node = node->next) {
        if ((!node->pool && !node->resource) || node == start)
            continue;
        const struct diagnosis *other = &analysis->diagnoses[node - graph->queues];
        if (!other->graph || other->kind < analysis->diagnoses[index].kind)
            continue;
        if (!awaited)
            awaited =
                ARENA_ARRAY(&analysis->snapshot->arena, const struct node *, graph->queue_count);
        awaited[count++] = node;
    }
    if (count)
        graph_walk(graph, start, WALK_BACKWARD);
    for (size_t i = 0; i < count; i++)
        if (!was_reached(graph, awaited[i]))
            return true;
    return false;
}

static void blame_queue(struct analysis *analysis, size_t index)
{
    const struct diagnosis *diagnosis = &analysis->diagnoses[index];
    struct graph *graph = diagnosis->graph, *wide = &analysis->graphs.inferred;
    struct node *start = &graph->queues[index];
    bool deadlock = diagnosis->kind == FINDING_DEADLOCK;
    struct finding *finding =
        add_finding(analysis, diagnosis->kind, diagnosis->cause, diagnosis->inferred_from);

    involve_queue(analysis, finding, index, ROLE_CAUSE);
    involve(analysis, finding, graph, graph_walk(graph, start, deadlock ? WALK_STUCK : 0),
            ROLE_PARTNER);
    if (deadlock && is_stuck(&wide->anyone) && !diagnosis->on_cycle &&
        was_reached(graph, &graph->anyone))
        involve(analysis, finding, wide, everyone(wide), ROLE_PARTNER);
    involve(analysis, finding, wide, graph_walk(wide, &wide->queues[index], WALK_BACKWARD),
            ROLE_VICTIM);
}

/* With the whole process at a stand, a pool whose waits lead nowhere known is a likelier victim of
 * a deadlock that has been found than a second one. */
static bool is_bystander(const struct analysis *analysis, const struct diagnosis *diagnosis)
{
    return diagnosis->kind == FINDING_DEADLOCK && !diagnosis->on_cycle && analysis->findings;
}

/* Whether earlier findings have shown it, or else all of its workers. */
static bool is_shown(struct analysis *analysis, size_t index)
{
    if (analysis->queue_findings[index])
        return true;
    const struct node *queue = &analysis->graphs.inferred.queues[index];
    for (const struct edge *worker = queue->needs; worker; worker = worker->next)
        if (!*finding_of(analysis, worker->node->thread))
            return false;
    return queue->needs != NULL;
}

/* A resource that only the workers of one pool use, and that has stopped that whole pool, is
 * reported as the pool's trouble. */
static size_t front_of(struct analysis *analysis, size_t index)
{
    const struct node *queue = &analysis->graphs.inferred.queues[index];
    const struct pool *pool =
        queue->resource && queue->needs ? queue->needs->node->thread->pool : NULL;
    if (!pool || analysis->diagnoses[index].kind != FINDING_DEADLOCK)
        return index;
    const struct edge *users[] = {queue->needs, queue->needed_by};
    FOR_EACH(list, users, COUNT_OF(users))
        for (const struct edge *user = *list; user; user = user->next)
            if (user->node->thread->pool != pool)
                return index;
    const struct diagnosis *own = &analysis->diagnoses[pool->index];
    return own->graph == analysis->diagnoses[index].graph && own->kind == FINDING_DEADLOCK
               ? pool->index
               : index;
}

static void blame_queues(struct analysis *analysis, enum finding_kind kind, bool on_cycle)
{
    for (size_t index = 0; index < analysis->graphs.inferred.queue_count; index++) {
        const struct diagnosis *diagnosis = &analysis->diagnoses[index];
        if (!diagnosis->graph || diagnosis->kind != kind || diagnosis->on_cycle != on_cycle ||
            is_shown(analysis, index) || is_victim(analysis, index))
            continue;
        if (is_bystander(analysis, diagnosis))
            involve_queue(analysis, analysis->findings, index, ROLE_VICTIM);
        else
            blame_queue(analysis, front_of(analysis, index));
    }
}

static const struct thread *blocker_of(struct graph *graph, const struct thread *thread)
{
    const struct need *need = thread->wait.need;
    return need && need->kind == NEED_THREAD && is_stuck(graph_thread(graph, thread)) ? need->thread
                                                                                      : NULL;
}

static void blame_lock_cycle(struct analysis *analysis, struct graph *graph,
                             const struct thread *first)
{
    struct finding *finding = add_finding(analysis, FINDING_DEADLOCK, CAUSE_LOCK_CYCLE, NULL);
    size_t count = 0;
    for (const struct thread *thread = first; *finding_of(analysis, thread) != finding;
         thread = blocker_of(graph, thread)) {
        *finding_of(analysis, thread) = finding;
        analysis->scratch[count++] = thread;
        finding->inferred_from = finding->inferred_from ?: thread->wait.need->inferred_from;
    }
    struct party *party =
        party_of_threads(analysis->snapshot, analysis->scratch, count, ROLE_CAUSE);
    DL_APPEND(finding->parties, party);
    involve(analysis, finding, graph, graph_walk(graph, graph_thread(graph, first), WALK_BACKWARD),
            ROLE_VICTIM);
}

/* Each thread waits for one other at most, so a chain that meets itself is a cycle. */
static void blame_lock_cycles(struct analysis *analysis, struct graph *graph)
{
    struct snapshot *snapshot = analysis->snapshot;
    const struct thread **chain_of =
        ARENA_ARRAY(&snapshot->arena, const struct thread *, snapshot->thread_count);
    FOR_EACH(start, snapshot->threads, snapshot->thread_count) {
        const struct thread *thread = start;
        for (; thread && !chain_of[thread - snapshot->threads]; thread = blocker_of(graph, thread))
            chain_of[thread - snapshot->threads] = start;
        if (thread && chain_of[thread - snapshot->threads] == start &&
            !*finding_of(analysis, thread))
            blame_lock_cycle(analysis, graph, thread);
    }
}

/* A thread of the runtime or the allocator waits in no code of the user's, and a thread that waits
 * for events is ready for more. */
static bool may_hold_up_clients(const struct thread *thread)
{
    const struct frame *culprit = stack_culprit(thread->stack);
    return thread_is_blocked(thread) && thread->wait.kind != WAIT_ACCEPT &&
           thread->wait.kind != WAIT_POLL && culprit && !culprit->library;
}

static void add_suspect(struct analysis *analysis, enum cause cause, const char *inferred_from,
                        struct party *party)
{
    struct finding *finding = add_finding(analysis, FINDING_SUSPECT, cause, inferred_from);
    DL_APPEND(finding->parties, party);
}

static void suspect_unserved_clients(struct analysis *analysis, int64_t stall_ms)
{
    struct snapshot *snapshot = analysis->snapshot;
    if (snapshot->unserved_ms < stall_ms || !clients_go_unserved(snapshot, stall_ms))
        return;
    size_t count = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (!snapshot->unread_runtime && may_hold_up_clients(thread))
            analysis->scratch[count++] = thread;
    struct party *party = party_of_threads(snapshot, analysis->scratch, count, ROLE_CAUSE);
    party->id = snapshot->clients->inode;
    party->name = snapshot->program;
    party->stalled_ms = snapshot->unserved_ms;
    add_suspect(analysis, CAUSE_CLIENTS, "clients go unanswered, and no pool in view explains it",
                party);
}

/* Where a runtime cannot be read, this is all that shows of a deadlock. */
static void suspect_standstill(struct analysis *analysis, int64_t stall_ms)
{
    struct snapshot *snapshot = analysis->snapshot;
    if (analysis->findings || !snapshot_is_blind(snapshot) ||
        snapshot_standstill_ms(snapshot) < stall_ms)
        return;
    for (size_t i = 0; i < snapshot->thread_count; i++)
        analysis->scratch[i] = &snapshot->threads[i];
    add_suspect(analysis, CAUSE_BLOCKED,
                "every thread waits for another, with no timeout, and not all could be read",
                party_of_threads(snapshot, analysis->scratch, snapshot->thread_count, ROLE_CAUSE));
}

static void add_hazard(struct analysis *analysis, const struct hazard *hazard)
{
    struct finding *finding =
        add_finding(analysis, FINDING_HAZARD, CAUSE_SELF, hazard->inferred_from);
    struct party *party = party_of_hazard(analysis->snapshot, hazard);
    DL_APPEND(finding->parties, party);
    finding->tasks_to_deadlock = MAX(hazard->pool->max_workers, hazard->workers);
}

static void analysis_init(struct analysis *analysis, struct snapshot *snapshot,
                          struct criteria criteria)
{
    struct arena *arena = &snapshot->arena;
    *analysis = (struct analysis){.snapshot = snapshot};
    graphs_solve(&analysis->graphs, snapshot, criteria);
    size_t queues = analysis->graphs.inferred.queue_count;
    analysis->diagnoses = ARENA_ARRAY(arena, struct diagnosis, queues);
    analysis->queue_findings = ARENA_ARRAY(arena, const struct finding *, queues);
    analysis->thread_findings = ARENA_ARRAY(arena, const struct finding *, snapshot->thread_count);
    analysis->scratch = ARENA_ARRAY(arena, const struct thread *, snapshot->thread_count);
    for (size_t index = 0; index < queues; index++)
        analysis->diagnoses[index] = diagnose(&analysis->graphs, index, criteria);
}

static void blame_kind(struct analysis *analysis, enum finding_kind kind)
{
    blame_queues(analysis, kind, true);
    blame_queues(analysis, kind, false);
}

/* Threads that are merely all blocked may be housekeeping, so they are suspects only if nothing
 * better is. */
static void add_suspects(struct analysis *analysis, int64_t stall_ms)
{
    if (analysis->findings || clients_are_explained(analysis->snapshot, stall_ms))
        return;
    suspect_unserved_clients(analysis, stall_ms);
    if (analysis->findings)
        return;
    blame_kind(analysis, FINDING_SUSPECT);
    suspect_standstill(analysis, stall_ms);
}

static int compare_strength(const struct finding *a, const struct finding *b)
{
    return (int)b->kind - (int)a->kind;
}

struct finding *verdict_findings(struct snapshot *snapshot, struct criteria criteria)
{
    struct analysis analysis;
    analysis_init(&analysis, snapshot, criteria);
    blame_kind(&analysis, FINDING_DEADLOCK);
    blame_lock_cycles(&analysis, &analysis.graphs.proven);
    blame_lock_cycles(&analysis, &analysis.graphs.inferred);
    blame_kind(&analysis, FINDING_STARVATION);
    blame_kind(&analysis, FINDING_SATURATION);
    if (criteria.suspects)
        add_suspects(&analysis, criteria.stall_ms);
    for (const struct hazard *hazard = snapshot->hazards; hazard; hazard = hazard->next)
        add_hazard(&analysis, hazard);
    DL_SORT(analysis.findings, compare_strength);
    return analysis.findings;
}
