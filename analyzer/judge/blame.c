#include "judge/blame.h"

#include "base/macros.h"
#include "judge/chain.h"
#include "judge/diagnosis.h"
#include "judge/graph.h"
#include "judge/parties.h"
#include "judge/services.h"
#include "judge/suspects.h"

#include <utlist.h>

static void add_parties(struct scene *scene, struct finding *finding, struct party *parties,
                        struct host *host)
{
    host_note_finding(host, finding);
    bool is_abroad = !is_near(host, scene_host(scene, finding->pid));
    for (struct party *party = parties; party && is_abroad; party = party->next) {
        party->pid = host->facts->pid;
        party->program = host->facts->program;
    }
    DL_CONCAT(finding->parties, parties);
}

static void involve_queue(struct scene *scene, struct finding *finding, struct queue *queue,
                          enum role role)
{
    if (queue->finding == finding)
        return;
    queue->finding = finding;
    FOR_EACH(member, queue->members, queue->count) {
        (*member)->finding = finding;
        (*member)->is_cause |= role == ROLE_CAUSE;
    }
    struct party *party = party_of_queue(scene, queue, role), *list = NULL;
    if (role == ROLE_CAUSE && finding->kind == FINDING_SATURATION)
        party->stalled_ms = queue->timing.behind_ms;
    DL_APPEND(list, party);
    add_parties(scene, finding, list, queue->host);
}

/* Adds the queues and waiters of a walk that the finding lacks. Of another process, the chain tells
 * enough, unless a pool there is unwell too. */
static void involve(struct scene *scene, struct finding *finding, struct host *home,
                    struct node *walk, enum role role)
{
    size_t count = 0, room = 0;
    for (struct node *node = walk; node; node = node->next) {
        struct queue *queue = as_queue(node);
        room += as_waiter(node) != NULL;
        if (!queue)
            continue;
        if (role == ROLE_VICTIM)
            host_note_finding(queue->host, finding);
        bool is_abroad = !is_near(queue->host, home);
        if (queue->resource ? !is_abroad && queue->timing.backlog > 0
                            : (is_abroad || queue->kind == QUEUE_FRONT) && queue->diagnosis.is_sick)
            involve_queue(scene, finding, queue, role);
    }
    struct waiter **loners = ARENA_ARRAY(scene->arena, struct waiter *, room);
    for (struct node *node = walk; node; node = node->next) {
        struct waiter *waiter = as_waiter(node);
        if (!waiter || waiter->finding == finding || !is_near(waiter->host, home))
            continue;
        if (!waiter->pool) {
            waiter->finding = finding;
            loners[count++] = waiter;
        } else if (role == ROLE_PARTNER || waiter->activity == ACTIVITY_BLOCKED) {
            involve_queue(scene, finding, waiter->pool, role);
        }
    }
    add_parties(scene, finding, parties_of_waiters(scene, loners, count, role), home);
}

/* Every waiter of the program that is no idle worker, as a walk would list them. */
static struct node *everyone_in(struct host *host)
{
    struct node *list = NULL;
    FOR_EACH(waiter, host->waiters, host->count)
        if (waiter->activity != ACTIVITY_IDLE && !waiter->thread->is_housekeeping)
            LL_PREPEND(list, &waiter->node);
    return list;
}

/* Whether it waits for a queue that is as unwell and does not wait for it in turn. */
static bool is_victim(struct scene *scene, struct queue *queue)
{
    struct edge *awaited = NULL;
    for (struct node *node = graph_walk(scene, &queue->node, (struct walk){0}); node;
         node = node->next) {
        const struct queue *other = as_queue(node);
        if (!other || other == queue || !other->diagnosis.is_sick ||
            other->diagnosis.kind < queue->diagnosis.kind)
            continue;
        struct edge *entry = ARENA_NEW(scene->arena, struct edge);
        entry->node = node;
        LL_PREPEND(awaited, entry);
    }
    if (awaited)
        graph_walk(scene, &queue->node, (struct walk){.backward = true});
    for (; awaited; awaited = awaited->next)
        if (!was_reached(scene, awaited->node))
            return true;
    return false;
}

/* The process that a finding about this node is told of: its own, or else the nearest that somebody
 * has asked about and that waits for it. NULL if there is none. */
static struct host *subject_of(struct scene *scene, struct node *cause, struct host *host)
{
    if (!host->facts->is_witness)
        return host;
    struct host *sibling = host->service ? service_subject(host->service) : NULL;
    if (sibling)
        return sibling;
    for (struct node *node = graph_walk(scene, cause, (struct walk){.backward = true}); node;
         node = node->next) {
        struct host *other = as_queue(node) ? as_queue(node)->host : as_host(node);
        if (other && !other->facts->is_witness)
            return other->service && !(*other->service->hosts)->facts->is_witness
                       ? *other->service->hosts
                       : other;
    }
    return NULL;
}

static void blame_queue(struct scene *scene, struct queue *queue)
{
    struct diagnosis diagnosis = queue->diagnosis;
    struct host *home = queue->host, *subject = subject_of(scene, &queue->node, home);
    if (!subject)
        return;
    bool is_deadlock = diagnosis.kind == FINDING_DEADLOCK && queue->count;
    struct finding *finding = finding_begin(scene, subject, diagnosis);
    struct walk onward = {.only_stuck = is_deadlock, .trust = diagnosis.trust};
    involve_queue(scene, finding, queue, ROLE_CAUSE);
    involve(scene, finding, home, graph_walk(scene, &queue->node, onward), ROLE_PARTNER);
    if (is_deadlock && !diagnosis.on_cycle && was_reached(scene, &home->node) &&
        is_stuck(&home->node, TRUST_INFERENCE))
        involve(scene, finding, home, everyone_in(home), ROLE_PARTNER);
    involve(scene, finding, home, graph_walk(scene, &queue->node, (struct walk){.backward = true}),
            ROLE_VICTIM);
    chain_describe(scene, &queue->node, finding);
}

/* Whether earlier findings have shown it, or else all of its members. */
static bool is_shown(const struct queue *queue)
{
    size_t shown = 0;
    FOR_EACH(member, queue->members, queue->count)
        shown += (*member)->finding != NULL;
    return queue->finding || (shown && shown == queue->count);
}

/* One of several processes that all lag is part of their common trouble, and no incident by itself.
 */
static bool is_part_of_front(const struct scene *scene, const struct queue *queue)
{
    const struct service *service = queue->host->service;
    const struct queue *front = service && queue->kind == QUEUE_POOL ? service->front : NULL;
    if (!front || queue->diagnosis.kind == FINDING_DEADLOCK || front->timing.backlog <= 0 ||
        !is_strained(&front->timing, scene->stall_ms))
        return false;
    return is_member(queue->members[0], front);
}

/* A resource that only the workers of one pool use, and that has stopped that whole pool, is
 * reported as the pool's trouble. */
static struct queue *stand_in_for(struct queue *queue)
{
    struct queue *pool = queue->resource && queue->count ? queue->members[0]->pool : NULL;
    if (!pool || queue->diagnosis.kind != FINDING_DEADLOCK)
        return queue;
    const struct edge *users[] = {queue->node.needs, queue->node.needed_by};
    FOR_EACH(list, users, COUNT_OF(users))
        for (const struct edge *user = *list; user; user = user->next)
            if (as_waiter(user->node)->pool != pool)
                return queue;
    const struct diagnosis *own = &pool->diagnosis;
    return own->is_sick && own->trust == queue->diagnosis.trust && own->kind == FINDING_DEADLOCK
               ? pool
               : queue;
}

static struct finding *finding_in(const struct scene *scene, const struct host *host)
{
    struct finding *finding;
    DL_SEARCH_SCALAR(scene->findings, finding, pid, host->facts->pid);
    return finding;
}

static void blame_if_cause(struct scene *scene, struct queue *queue)
{
    if (is_shown(queue) || is_part_of_front(scene, queue) || is_victim(scene, queue))
        return;
    /* With the whole process at a stand, a pool whose waits lead nowhere known is a likelier victim
     * of a deadlock that has been found than a second one. */
    struct finding *earlier =
        queue->diagnosis.kind == FINDING_DEADLOCK && !queue->diagnosis.on_cycle
            ? finding_in(scene, queue->host)
            : NULL;
    if (earlier)
        involve_queue(scene, earlier, queue, ROLE_VICTIM);
    else
        blame_queue(scene, stand_in_for(queue));
}

static bool waits_abroad(struct scene *scene, struct queue *queue)
{
    for (struct node *node = graph_walk(scene, &queue->node, (struct walk){0}); node;
         node = node->next)
        if (as_waiter(node) && !is_near(as_waiter(node)->host, queue->host))
            return true;
    return false;
}

static void blame_kind(struct scene *scene, enum finding_kind kind, bool only_at_home)
{
    for (int on_cycle = true; on_cycle >= false; on_cycle--)
        for (struct queue *queue = scene->queues; queue; queue = queue->next) {
            const struct diagnosis *diagnosis = &queue->diagnosis;
            if (!diagnosis->is_sick || diagnosis->kind != kind || diagnosis->on_cycle != on_cycle ||
                (only_at_home && !on_cycle && waits_abroad(scene, queue)))
                continue;
            if (kind != FINDING_SUSPECT || suspect_is_worth_telling(scene, queue))
                blame_if_cause(scene, queue);
        }
}

/* The first of those that it needs which is stuck too. NULL if that is no waiter. */
static struct waiter *stuck_behind(const struct waiter *waiter, enum trust trust)
{
    const struct node *node = &waiter->node;
    bool is_link = false;
    do {
        const struct edge *edge = is_stuck(node, trust) ? node->needs : NULL;
        is_link = as_want(node) && as_want(node)->link;
        /* A child holds what its parent has opened, so it may be at the end of its own link. */
        while (edge && (!is_stuck(edge->node, trust) ||
                        (is_link && edge->next && waiter_at(edge->node) == waiter)))
            edge = edge->next;
        node = edge ? edge->node : NULL;
    } while (as_want(node));
    return is_link ? waiter_at(node) : as_waiter(node);
}

/* NULL if every step from the waiter to the next is proven. */
static const char *inferred_step(const struct waiter *waiter, enum trust trust)
{
    const struct want *want = want_of(waiter);
    for (const struct edge *edge = want->node.needs; edge && !want->inferred_from;
         edge = edge->next)
        if (as_want(edge->node) && is_stuck(edge->node, trust))
            return as_want(edge->node)->inferred_from;
    return want->inferred_from;
}

struct cycle {
    struct waiter **waiters; /* each waits for the next */
    size_t length;
};

/* It begins in the process that was watched first, which is the likeliest to be the user's own. */
static struct cycle cycle_through(struct scene *scene, struct waiter *member, enum trust trust)
{
    struct cycle cycle = {0};
    struct waiter *next = member;
    for (struct waiter *each = member; !cycle.length || each != member;
         each = stuck_behind(each, trust), cycle.length++)
        next = each->host < next->host ? each : next;
    cycle.waiters = ARENA_ARRAY(scene->arena, struct waiter *, cycle.length);
    FOR_EACH(each, cycle.waiters, cycle.length) {
        *each = next;
        next = stuck_behind(next, trust);
    }
    return cycle;
}

static bool matters(const struct waiter *waiter)
{
    return waiter->thread->kind == THREAD_OF_KERNEL || waiter->thread->is_awaited || waiter->holds;
}

/* Coroutines that wait for each other's messages for good, and keep nobody else waiting, have
 * leaked. That costs memory, and is no hang. */
static bool holds_up_nobody(struct scene *scene, struct cycle cycle)
{
    FOR_EACH(each, cycle.waiters, cycle.length)
        if (matters(*each))
            return false;
    size_t waiters = 0;
    for (struct node *node =
             graph_walk(scene, &(*cycle.waiters)->node, (struct walk){.backward = true});
         node; node = node->next) {
        if (as_waiter(node) && matters(as_waiter(node)))
            return false;
        waiters += as_waiter(node) != NULL;
    }
    return waiters <= cycle.length;
}

/* A process may keep a thread waiting for an idle helper, which waits for its orders in turn, while
 * its other threads await a signal. Only what was written and not taken shows that to be a hang. */
static bool may_be_idle_helper(struct cycle cycle)
{
    bool has_threads = false, writes = false;
    FOR_EACH(each, cycle.waiters, cycle.length) {
        const struct want *want = want_of(*each);
        for (const struct edge *end = want->link ? want->node.needs : NULL; end; end = end->next)
            has_threads |= as_host(end->node) != NULL;
        writes |= (*each)->thread->wait.kind == WAIT_WRITE;
    }
    return has_threads && !writes;
}

static void blame_cycle(struct scene *scene, struct cycle cycle, enum trust trust)
{
    struct diagnosis diagnosis = {.kind = FINDING_DEADLOCK, .cause = CAUSE_LOCK_CYCLE};
    struct waiter *first = *cycle.waiters;
    FOR_EACH(each, cycle.waiters, cycle.length)
        diagnosis.inferred_from = diagnosis.inferred_from ?: inferred_step(*each, trust);
    struct host *subject = subject_of(scene, &first->node, first->host);
    if (!subject || holds_up_nobody(scene, cycle) || may_be_idle_helper(cycle) ||
        (trust == TRUST_PROOF && diagnosis.inferred_from))
        return;
    struct finding *finding = finding_begin(scene, subject, diagnosis);
    FOR_EACH(each, cycle.waiters, cycle.length) {
        (*each)->finding = finding;
        (*each)->is_cause = true;
        host_note_finding((*each)->host, finding);
    }
    struct party *party = party_of_waiters(scene, cycle.waiters, cycle.length, ROLE_CAUSE),
                 *list = NULL;
    DL_APPEND(list, party);
    add_parties(scene, finding, list, first->host);
    /* A runtime may wait for a child on a thread of its own, and the program on that one. */
    if (first == first->host->way_out && is_stuck(&first->host->node, trust))
        involve(scene, finding, first->host, everyone_in(first->host), ROLE_PARTNER);
    involve(scene, finding, first->host,
            graph_walk(scene, &first->node, (struct walk){.backward = true}), ROLE_VICTIM);
    chain_describe(scene, &first->node, finding);
}

/* Each waiter is taken to wait for one other at most, so a chain that meets itself is a cycle. */
static void blame_cycles(struct scene *scene, enum trust trust)
{
    FOR_EACH_WAITER(waiter, scene)
        waiter->chain_start = NULL;
    FOR_EACH_WAITER(start, scene) {
        struct waiter *waiter = start;
        for (; waiter && !waiter->chain_start; waiter = stuck_behind(waiter, trust))
            waiter->chain_start = start;
        if (waiter && waiter->chain_start == start && !waiter->finding)
            blame_cycle(scene, cycle_through(scene, waiter, trust), trust);
    }
}

static void add_hazard(struct scene *scene, struct host *host, const struct hazard *hazard)
{
    struct finding *finding = finding_begin(
        scene, host,
        (struct diagnosis){
            .kind = FINDING_HAZARD, .cause = CAUSE_SELF, .inferred_from = hazard->inferred_from});
    struct party *party = party_of_hazard(scene, host, hazard);
    DL_APPEND(finding->parties, party);
    finding->tasks_to_deadlock = MAX(hazard->pool->max_workers, hazard->workers);
}

static int compare_strength(const struct finding *a, const struct finding *b)
{
    return (int)b->kind - (int)a->kind;
}

void blame_causes(struct scene *scene)
{
    /* A pool that is stuck behind another process may be the victim of a cycle there. */
    blame_kind(scene, FINDING_DEADLOCK, true);
    blame_cycles(scene, TRUST_PROOF);
    blame_cycles(scene, TRUST_INFERENCE);
    blame_kind(scene, FINDING_DEADLOCK, false);
    blame_kind(scene, FINDING_STARVATION, false);
    blame_kind(scene, FINDING_SATURATION, false);
    suspect_unserved_clients(scene);
    blame_kind(scene, FINDING_SUSPECT, false);
    suspect_standstills(scene);
    suspect_held_locks(scene);
    FOR_EACH(host, scene->hosts, scene->host_count)
        for (const struct hazard *each = host->facts->hazards; each && !host->facts->is_witness;
             each = each->next)
            add_hazard(scene, host, each);
    DL_SORT(scene->findings, compare_strength);
}
