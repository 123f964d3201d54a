#include "judge/parties.h"

#include "base/as_user.h"
#include "base/hash.h"
#include "base/macros.h"
#include "judge/graph.h"

#include <stdlib.h>
#include <utlist.h>

/* What a waiter is shown to wait for. */
struct aim {
    enum awaits awaits;
    const struct queue *queue;
    const struct waiter *waiter;
};

/* A waiter, with what decides whom it is merged with. */
struct member {
    const struct waiter *waiter;
    struct aim aim;
    uint64_t likeness;
    pid_t tid; /* here too, since sorting 100,000 by their threads' is slow */
};

static struct aim aim_at_pool(const struct waiter *waiter, const struct queue *pool)
{
    bool is_own = pool == waiter->pool || (pool->kind == QUEUE_FRONT && waiter->pool &&
                                           waiter->host->service == pool->host->service);
    return (struct aim){is_own ? AWAITS_OWN_POOL : AWAITS_OTHER_POOL, .queue = pool};
}

/* The need that best says what it waits for: its own pool, or else the first. */
static struct aim leading_aim(const struct waiter *waiter, const struct want *want)
{
    struct aim best = {0};
    for (const struct edge *edge = want->node.needs; edge; edge = edge->next) {
        const struct queue *queue = as_queue(edge->node);
        const struct waiter *other = as_waiter(edge->node);
        struct aim aim = {0};
        if (as_want(edge->node))
            aim = leading_aim(waiter, as_want(edge->node));
        else if (queue && (queue->kind == QUEUE_POOL || queue->kind == QUEUE_FRONT))
            aim = aim_at_pool(waiter, queue);
        else if (other && want->task && other->pool)
            aim = aim_at_pool(waiter, other->pool);
        else if (other && !want->link)
            aim = (struct aim){AWAITS_THREAD, .waiter = other};
        if (aim.awaits == AWAITS_OWN_POOL)
            return aim;
        best = best.awaits ? best : aim;
    }
    return best;
}

static uint64_t awaited_id_of(struct aim aim)
{
    const struct queue *queue = aim.waiter ? aim.waiter->pool : aim.queue;
    if (queue || !aim.waiter)
        return queue ? queue->id : 0;
    return hash_number(stack_hash(aim.waiter->thread->stack), aim.waiter->thread->wait.kind);
}

/* `hash` is that of its stack. */
static struct member member_of(const struct waiter *waiter, struct aim aim, uint64_t hash)
{
    const struct thread *thread = waiter->thread;
    uint64_t awaited = awaited_id_of(aim);
    /* Threads that are alike and wait for one another are shown apart, or one would await itself.
     */
    const struct thread *other = aim.waiter ? aim.waiter->thread : NULL;
    if (other && other->wait.kind == thread->wait.kind && stack_equal(other->stack, thread->stack))
        awaited = other->tid;
    const uint64_t traits[] = {thread->kind, thread->wait.kind, waiter->activity,
                               aim.awaits,   awaited,           waiter->holds};
    return (struct member){waiter, aim, hash_bytes(hash, traits, sizeof traits), thread->tid};
}

static struct aim aim_of(const struct waiter *waiter)
{
    if (want_of(waiter))
        return leading_aim(waiter, want_of(waiter));
    return (struct aim){waiter->resource ? AWAITS_RESOURCE : AWAITS_UNKNOWN, waiter->resource,
                        NULL};
}

static int compare_likeness(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->likeness != b->likeness)
        return a->likeness < b->likeness ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static void add_task(struct arena *arena, struct waiters *group, pid_t waiter, pid_t runner,
                     struct task task)
{
    struct awaited_task *awaited = ARENA_NEW(arena, struct awaited_task);
    *awaited = (struct awaited_task){waiter, runner, .task = task};
    DL_APPEND(group->tasks, awaited);
}

static void list_tasks(struct arena *arena, struct waiters *group, const struct thread *thread,
                       const struct need *need)
{
    if (need->task)
        add_task(arena, group, thread->tid, need->thread ? need->thread->tid : 0, *need->task);
    for (const struct need *part = need->parts; part; part = part->next)
        list_tasks(arena, group, thread, part);
}

/* "open a, open b, open c and others" */
static const char *list_details(struct arena *arena, const struct member *alike, size_t count)
{
    enum { MOST_DETAILS = 4 };
    const char *shown[MOST_DETAILS], *list = NULL;
    size_t known = 0;
    FOR_EACH(member, alike, count) {
        const char *detail = member->waiter->thread->wait.detail;
        FOR_EACH(earlier, shown, known)
            detail = detail && strcmp(*earlier, detail) != 0 ? detail : NULL;
        if (detail && known == MOST_DETAILS)
            return arena_printf(arena, "%s and others", list);
        if (detail) {
            shown[known++] = detail;
            list = list ? arena_printf(arena, "%s, %s", list, detail) : detail;
        }
    }
    return list;
}

/* The source's own reason, where the activity is the source's. */
static const char *why_of(const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    if (thread->why && (!thread->pool || thread->activity == waiter->activity))
        return thread->why;
    if (waiter->activity == ACTIVITY_RUNNING)
        return thread->computes ? "it keeps a CPU busy" : "it was not in any wait";
    if (waiter->activity == ACTIVITY_IDLE)
        return thread->pool ? "it waits for work" : "it waits for a client";
    if (waiter->activity == ACTIVITY_UNKNOWN)
        return "it waits, and nothing showed whether inside a task";
    if (thread->is_housekeeping)
        return "it waits, and is the runtime's own";
    if (!waiter->pool)
        return "it waits, and works for no pool";
    return thread->pool ? "it waits inside a task" : "it waits, and would not hear a new client";
}

static struct waiters *merge(struct arena *arena, const struct member *alike, size_t count)
{
    const struct thread *first = alike->waiter->thread;
    const struct aim *aim = &alike->aim;
    bool calls_own_port =
        first->wait.link && first->wait.link->listener && aim->awaits == AWAITS_OWN_POOL;
    struct waiters *group = ARENA_NEW(arena, struct waiters);
    *group = (struct waiters){
        .tids = ARENA_ARRAY(arena, pid_t, count),
        .name = first->name,
        .thread_kind = first->kind,
        .activity = alike->waiter->activity,
        .why = why_of(alike->waiter),
        .wait = first->wait.kind,
        .repeats = first->wait.repeats,
        .expires = first->wait.expires,
        .pinned = first->wait.pinned,
        .awaits = aim->awaits,
        .holds = alike->waiter->holds,
        .awaited_id = awaited_id_of(*aim),
        .detail = list_details(arena, alike, count),
        .advice = calls_own_port ? NULL : first->wait.advice,
        .stack = first->stack,
    };
    if (aim->waiter) {
        group->awaited_name = aim->waiter->thread->name;
        group->awaited_tid = aim->waiter->thread->tid;
        group->awaited_kind = aim->waiter->thread->kind;
    } else if (aim->queue) {
        group->awaited_name =
            aim->queue->pool ? aim->queue->pool->name : aim->queue->resource->name;
    }
    FOR_EACH(member, alike, count) {
        const struct thread *thread = member->waiter->thread;
        group->tids[group->count++] = thread->tid;
        if (thread->wait.need)
            list_tasks(arena, group, thread, thread->wait.need);
    }
    return group;
}

static int blame(const struct waiters *group)
{
    if (group->activity != ACTIVITY_BLOCKED)
        return group->activity != ACTIVITY_IDLE;
    /* Whoever waits for a thread or a resource is the victim of those that hold things up, unless
     * it keeps others waiting meanwhile. To hold one of a resource and want another is worst. */
    static const int by_target[AWAITS_KINDS][2] = {
        [AWAITS_THREAD] = {2, 3},     [AWAITS_RESOURCE] = {2, 10}, [AWAITS_UNKNOWN] = {4, 7},
        [AWAITS_OTHER_POOL] = {5, 8}, [AWAITS_OWN_POOL] = {6, 9},
    };
    return by_target[group->awaits][group->holds];
}

static int compare_blame(const struct waiters *a, const struct waiters *b)
{
    if (blame(a) != blame(b))
        return blame(b) - blame(a);
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->tids[0] - b->tids[0];
}

static struct waiters *merge_alike(struct arena *arena, struct waiter *const *waiters, size_t count)
{
    struct member *alike = ARENA_ARRAY(arena, struct member, count);
    struct id_table hashes = {0}; /* 100,000 coroutines may share one stack */
    for (size_t i = 0; i < count; i++) {
        const struct stack *stack = waiters[i]->thread->stack;
        uint64_t *hash = ID_TABLE_GET(&hashes, (uintptr_t)stack, uint64_t);
        *hash = *hash ?: stack_hash(stack);
        alike[i] = member_of(waiters[i], aim_of(waiters[i]), *hash);
    }
    id_table_clear(&hashes, NULL);
    qsort(alike, count, sizeof *alike, compare_likeness);

    struct waiters *list = NULL;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && alike[end].likeness == alike[start].likeness)
            end++;
        struct waiters *group = merge(arena, &alike[start], end - start);
        DL_APPEND(list, group);
    }
    DL_SORT(list, compare_blame);
    return list;
}

static struct party *party_of_groups(struct arena *arena, struct waiters *list, enum role role)
{
    struct party *party = ARENA_NEW(arena, struct party);
    *party = (struct party){
        .role = role, .queued = QUEUE_UNKNOWN, .load = LOAD_UNKNOWN, .waiters = list};
    for (const struct waiters *group = list; group; group = group->next) {
        int count = (int)group->count;
        party->workers += count;
        party->blocked += group->activity == ACTIVITY_BLOCKED ? count : 0;
        party->idle += group->activity == ACTIVITY_IDLE ? count : 0;
        party->unknown += group->activity == ACTIVITY_UNKNOWN ? count : 0;
        party->self_waiting += group->awaits == AWAITS_OWN_POOL ? count : 0;
    }
    if (list) {
        party->id = hash_number(stack_hash(list->stack), list->wait);
        party->name = list->name;
    }
    return party;
}

struct party *party_of_waiters(struct scene *scene, struct waiter *const *waiters, size_t count,
                               enum role role)
{
    struct arena *arena = scene->arena;
    struct party *party = party_of_groups(arena, merge_alike(arena, waiters, count), role);
    FOR_EACH(waiter, waiters, count)
        if ((*waiter)->activity == ACTIVITY_BLOCKED)
            party->longest_block_ms = MAX(party->longest_block_ms, (*waiter)->still_ms);
    party->stalled_ms = party->longest_block_ms;
    return party;
}

struct party *parties_of_waiters(struct scene *scene, struct waiter *const *waiters, size_t count,
                                 enum role role)
{
    struct party *parties = NULL;
    struct waiters *group, *rest;
    DL_FOREACH_SAFE(merge_alike(scene->arena, waiters, count), group, rest) {
        group->prev = group;
        group->next = NULL;
        struct party *party = party_of_groups(scene->arena, group, role);
        DL_APPEND(parties, party);
    }
    return parties;
}

static void describe_pool(struct party *party, const struct pool *pool)
{
    party->is_pool = true;
    party->name = pool->name;
    party->library = pool->library;
    party->stopgap = pool->stopgap;
    party->created_at = pool->created_at;
    party->max_workers = pool->max_workers;
    party->of_processes = pool->of_processes;
    party->is_event_loop = pool->is_event_loop;
    party->tasks_started = pool->tasks_started;
}

static void describe_resource(struct party *party, const struct queue *queue)
{
    const struct resource *resource = queue->resource;
    party->is_resource = true;
    party->is_lock = resource->is_lock;
    party->name = resource->name;
    party->library = resource->library;
    party->stopgap = resource->stopgap;
    party->max_workers = resource->size;
    party->self_waiting = 0;
    FOR_EACH(holder, queue->members, queue->count)
        party->self_waiting += (*holder)->resource == queue;
}

struct party *party_of_queue(struct scene *scene, const struct queue *queue, enum role role)
{
    const struct timing *timing = &queue->timing;
    struct party *party = party_of_waiters(scene, queue->members, queue->count, role);
    party->id = queue->id;
    party->queued = timing->backlog;
    party->queued_are_clients = timing->backlog_is_clients;
    party->load = timing->load;
    party->stalled_ms = timing->stalled_ms;
    party->longest_block_ms = MAX(party->longest_block_ms, timing->stalled_ms);
    if (queue->resource) {
        describe_resource(party, queue);
        return party;
    }
    describe_pool(party, queue->pool);
    party->origins = queue->pool->origins;
    party->queued_at_least = queue->pool->more_queued && !timing->backlog_is_clients;
    party->doubt = timing->backlog == QUEUE_UNKNOWN ? queue->pool->doubt : NULL;
    return party;
}

struct party *party_of_hazard(struct scene *scene, struct host *host, const struct hazard *hazard)
{
    const struct queue *pool = host->pools[hazard->pool->index];
    const struct thread thread = {
        .tid = hazard->tid,
        .name = hazard->pool->name,
        .wait = {.kind = hazard->wait, .fd = -1, .advice = hazard->advice},
        .stack = hazard->stack,
        .why = "it waited inside a task",
    };
    const struct waiter waiter = {.thread = &thread, .activity = ACTIVITY_BLOCKED};
    struct member member = member_of(&waiter, (struct aim){AWAITS_OWN_POOL, .queue = pool}, 0);
    struct waiters *group = merge(scene->arena, &member, 1), *list = NULL;
    add_task(scene->arena, group, hazard->tid, 0,
             (struct task){.submitted_at = hazard->submitted_at});
    DL_APPEND(list, group);

    /* The wait is over, so what the workers do by now is beside the point. */
    struct party *party = party_of_groups(scene->arena, list, ROLE_CAUSE);
    describe_pool(party, hazard->pool);
    party->id = pool->id;
    party->workers = hazard->workers;
    return party;
}

static struct waiting_clients *copy_waiting_clients(struct scene *scene, const struct host *host)
{
    struct waiting_clients *list = NULL;
    for (const struct waiting_clients *each = host->service ? host->service->clients : NULL; each;
         each = each->next) {
        if (!each->unread && !each->unanswered && !each->gave_up && !each->turned_away)
            continue;
        struct waiting_clients *copy = ARENA_NEW(scene->arena, struct waiting_clients);
        *copy = *each;
        DL_APPEND(list, copy);
    }
    return list;
}

/* A finding may show the frames of any process in the scene. Root may read what another user may.
 */
static uid_t least_user(const struct scene *scene)
{
    uid_t least = 0;
    FOR_EACH(facts, scene->round->snapshots, scene->round->count)
        if ((*facts)->user && (*facts)->user != least)
            least = least ? USER_NOBODY : (*facts)->user;
    return least;
}

struct finding *finding_begin(struct scene *scene, struct host *host, struct diagnosis diagnosis)
{
    const struct snapshot *facts = host->facts;
    struct finding *finding = ARENA_NEW(scene->arena, struct finding);
    *finding = (struct finding){
        .kind = diagnosis.kind,
        .cause = diagnosis.cause,
        .inferred_from = diagnosis.inferred_from,
        .unix_ms = scene->round->unix_ms,
        .pid = facts->pid,
        .program = facts->program,
        .identity = facts->identity,
        .uid = least_user(scene),
        .clients = diagnosis.kind == FINDING_HAZARD ? NULL : copy_waiting_clients(scene, host),
        .caveats = facts->caveats,
    };
    DL_APPEND(scene->findings, finding);
    if (diagnosis.kind != FINDING_HAZARD)
        host_note_finding(host, finding);
    return finding;
}

struct overview *overview_of(struct scene *scene, const struct host *host)
{
    const struct snapshot *facts = host->facts;
    bool speaks = host->service && *host->service->hosts == host;
    struct overview *overview = ARENA_NEW(scene->arena, struct overview);
    *overview = (struct overview){
        .pid = facts->pid,
        .program = facts->program,
        .identity = facts->identity,
        .thread_count = facts->thread_count,
        .clients = speaks ? host->service->clients : NULL,
        .caveats = facts->caveats,
    };
    for (const struct queue *queue = scene->queues; queue; queue = queue->next) {
        if (queue->host != host || queue->kind == QUEUE_RELAY || queue->kind == QUEUE_CROWD)
            continue;
        struct party *party = party_of_queue(scene, queue, ROLE_BYSTANDER);
        DL_APPEND(overview->parties, party);
    }
    struct waiter **others = ARENA_ARRAY(scene->arena, struct waiter *, host->count);
    size_t count = 0;
    FOR_EACH(waiter, host->waiters, host->count)
        if (!waiter->pool || waiter->pool->host != host)
            others[count++] = waiter;
    struct party *groups = parties_of_waiters(scene, others, count, ROLE_BYSTANDER);
    DL_CONCAT(overview->parties, groups);
    return overview;
}
