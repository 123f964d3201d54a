#include "judge/parties.h"

#include "base/hash.h"
#include "base/macros.h"

#include <stdlib.h>
#include <utlist.h>

/* A thread, with what decides whom it is merged with. */
struct party_waiter {
    const struct thread *thread;
    const struct need *need;
    enum awaits awaits;
    bool holds;
    uint64_t likeness;
};

static const struct pool *pool_needed(const struct need *need)
{
    return need->kind == NEED_THREAD && need->task ? need->thread->pool : need->pool;
}

static enum awaits awaits_of(const struct thread *thread, const struct need *need)
{
    if (!need)
        return thread->wait.resource ? AWAITS_RESOURCE : AWAITS_UNKNOWN;
    if (pool_needed(need))
        return pool_needed(need) == thread->pool ? AWAITS_OWN_POOL : AWAITS_OTHER_POOL;
    return need->kind == NEED_THREAD ? AWAITS_THREAD : AWAITS_UNKNOWN;
}

/* The leaf that best says what the thread waits for: its own pool, or else the first. */
static const struct need *leading_need(const struct thread *thread, const struct need *need)
{
    if (!need || need->kind == NEED_OUTSIDE)
        return NULL;
    const struct need *best = need->pool || need->thread ? need : NULL;
    for (const struct need *part = need->parts; part; part = part->next) {
        const struct need *leaf = leading_need(thread, part);
        if (awaits_of(thread, leaf) == AWAITS_OWN_POOL)
            return leaf;
        best = best ? best : leaf;
    }
    return best;
}

static uint64_t party_id_of(const struct thread *thread)
{
    return thread->pool ? thread->pool->id
                        : hash_number(stack_hash(thread->stack), thread->wait.kind);
}

static uint64_t awaited_id_of(const struct party_waiter *waiter)
{
    const struct need *need = waiter->need;
    if (!need)
        return waiter->awaits == AWAITS_RESOURCE ? waiter->thread->wait.resource->id : 0;
    return need->pool ? need->pool->id : party_id_of(need->thread);
}

/* For each thread of the snapshot: whether it has a lock or a resource that some thread wants. */
static const bool *find_holders(struct snapshot *snapshot)
{
    bool *holds = ARENA_ARRAY(&snapshot->arena, bool, snapshot->thread_count);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct need *need = thread->wait.need;
        if (thread->wait.kind == WAIT_LOCK && need && need->kind == NEED_THREAD)
            holds[need->thread - snapshot->threads] = true;
    }
    for (const struct resource *each = snapshot->resources; each; each = each->next)
        for (size_t i = 0; i < each->holder_count && each->timing.backlog > 0; i++)
            holds[each->holders[i] - snapshot->threads] = true;
    return holds;
}

static struct party_waiter waiter_of(const struct thread *thread, bool holds)
{
    struct party_waiter waiter = {thread, leading_need(thread, thread->wait.need), .holds = holds};
    waiter.awaits = awaits_of(thread, waiter.need);
    uint64_t awaited = awaited_id_of(&waiter);
    /* Threads that are alike and wait for one another are shown apart, or one would await itself.
     */
    if (waiter.awaits == AWAITS_THREAD && waiter.need->thread->wait.kind == thread->wait.kind &&
        stack_equal(waiter.need->thread->stack, thread->stack))
        awaited = waiter.need->thread->tid;
    const uint64_t traits[] = {thread->wait.kind, thread->activity, waiter.awaits, awaited, holds};
    waiter.likeness = stack_hash(thread->stack);
    FOR_EACH(trait, traits, COUNT_OF(traits))
        waiter.likeness = hash_number(waiter.likeness, *trait);
    return waiter;
}

static int compare_likeness(const void *left, const void *right)
{
    const struct party_waiter *a = left, *b = right;
    if (a->likeness != b->likeness)
        return a->likeness < b->likeness ? -1 : 1;
    return (a->thread->tid > b->thread->tid) - (a->thread->tid < b->thread->tid);
}

static void list_tasks(struct arena *arena, struct waiters *waiters, const struct thread *waiter,
                       const struct need *need)
{
    if (need->task) {
        struct awaited_task *awaited = ARENA_NEW(arena, struct awaited_task);
        awaited->waiter = waiter->tid;
        awaited->runner = need->thread ? need->thread->tid : 0;
        awaited->task = *need->task;
        DL_APPEND(waiters->tasks, awaited);
    }
    for (const struct need *part = need->parts; part; part = part->next)
        list_tasks(arena, waiters, waiter, part);
}

static enum activity activity_of(const struct thread *thread)
{
    if (thread_is_blocked(thread))
        return ACTIVITY_BLOCKED;
    return thread->pool ? thread->activity : ACTIVITY_RUNNING;
}

/* "open a, open b, open c and others" */
static const char *list_details(struct arena *arena, const struct party_waiter *alike, size_t count)
{
    enum { MOST_DETAILS = 4 };
    const char *shown[MOST_DETAILS], *list = NULL;
    size_t known = 0;
    FOR_EACH(waiter, alike, count) {
        const char *detail = waiter->thread->wait.detail;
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

static struct waiters *merge(struct arena *arena, const struct party_waiter *alike, size_t count)
{
    const struct thread *first = alike->thread;
    struct waiters *waiters = ARENA_NEW(arena, struct waiters);
    *waiters = (struct waiters){
        .tids = ARENA_ARRAY(arena, pid_t, count),
        .name = first->name,
        .activity = activity_of(first),
        .wait = first->wait.kind,
        .repeats = first->wait.repeats,
        .expires = first->wait.expires,
        .awaits = alike->awaits,
        .holds = alike->holds,
        .awaited_id = awaited_id_of(alike),
        .detail = list_details(arena, alike, count),
        .advice = first->wait.advice,
        .stack = first->stack,
    };
    if (alike->awaits == AWAITS_THREAD) {
        waiters->awaited_name = alike->need->thread->name;
        waiters->awaited_tid = alike->need->thread->tid;
    } else if (alike->awaits == AWAITS_RESOURCE) {
        waiters->awaited_name = first->wait.resource->name;
    } else if (alike->need) {
        waiters->awaited_name = pool_needed(alike->need)->name;
    }
    FOR_EACH(waiter, alike, count) {
        waiters->tids[waiters->count++] = waiter->thread->tid;
        if (waiter->thread->wait.need)
            list_tasks(arena, waiters, waiter->thread, waiter->thread->wait.need);
    }
    return waiters;
}

static int blame(const struct waiters *waiters)
{
    if (waiters->activity != ACTIVITY_BLOCKED)
        return waiters->activity == ACTIVITY_RUNNING;
    /* Whoever waits for a thread or a resource is the victim of those that hold things up, unless
     * it keeps others waiting meanwhile. To hold one of a resource and want another is worst. */
    static const int by_target[AWAITS_KINDS][2] = {
        [AWAITS_THREAD] = {2, 3},     [AWAITS_RESOURCE] = {2, 10}, [AWAITS_UNKNOWN] = {4, 7},
        [AWAITS_OTHER_POOL] = {5, 8}, [AWAITS_OWN_POOL] = {6, 9},
    };
    return by_target[waiters->awaits][waiters->holds];
}

static int compare_blame(const struct waiters *a, const struct waiters *b)
{
    if (blame(a) != blame(b))
        return blame(b) - blame(a);
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->tids[0] - b->tids[0];
}

static struct waiters *merge_alike(struct snapshot *snapshot, const struct thread *const *threads,
                                   size_t count)
{
    struct arena *arena = &snapshot->arena;
    const bool *holds = find_holders(snapshot);
    struct party_waiter *alike = ARENA_ARRAY(arena, struct party_waiter, count);
    for (size_t i = 0; i < count; i++)
        alike[i] = waiter_of(threads[i], holds[threads[i] - snapshot->threads]);
    qsort(alike, count, sizeof *alike, compare_likeness);

    struct waiters *list = NULL;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && alike[end].likeness == alike[start].likeness)
            end++;
        struct waiters *waiters = merge(arena, &alike[start], end - start);
        DL_APPEND(list, waiters);
    }
    DL_SORT(list, compare_blame);
    return list;
}

static struct party *party_of_waiters(struct arena *arena, struct waiters *list, enum role role)
{
    struct party *party = ARENA_NEW(arena, struct party);
    *party = (struct party){
        .role = role, .queued = QUEUE_UNKNOWN, .load = LOAD_UNKNOWN, .waiters = list};
    for (const struct waiters *waiters = list; waiters; waiters = waiters->next) {
        int count = (int)waiters->count;
        party->workers += count;
        party->blocked += waiters->activity == ACTIVITY_BLOCKED ? count : 0;
        party->idle += waiters->activity == ACTIVITY_IDLE ? count : 0;
        party->self_waiting += waiters->awaits == AWAITS_OWN_POOL ? count : 0;
    }
    if (list) {
        party->id = hash_number(stack_hash(list->stack), list->wait);
        party->name = list->name;
    }
    return party;
}

struct party *party_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                               size_t count, enum role role)
{
    struct arena *arena = &snapshot->arena;
    struct party *party = party_of_waiters(arena, merge_alike(snapshot, threads, count), role);
    FOR_EACH(thread, threads, count)
        if (activity_of(*thread) == ACTIVITY_BLOCKED)
            party->longest_block_ms = MAX(party->longest_block_ms, (*thread)->still_ms);
    party->stalled_ms = party->longest_block_ms;
    return party;
}

struct party *parties_of_threads(struct snapshot *snapshot, const struct thread *const *threads,
                                 size_t count, enum role role)
{
    struct party *parties = NULL;
    struct waiters *waiters, *rest;
    DL_FOREACH_SAFE(merge_alike(snapshot, threads, count), waiters, rest) {
        waiters->prev = waiters;
        waiters->next = NULL;
        struct party *party = party_of_waiters(&snapshot->arena, waiters, role);
        DL_APPEND(parties, party);
    }
    return parties;
}

static void add_timing(struct party *party, const struct timing *timing)
{
    party->queued = timing->backlog;
    party->queued_are_clients = timing->backlog_is_clients;
    party->load = timing->load;
    party->stalled_ms = timing->stalled_ms;
    party->longest_block_ms = MAX(party->longest_block_ms, timing->stalled_ms);
}

struct party *party_of_pool(struct snapshot *snapshot, const struct pool *pool, enum role role)
{
    const struct thread **workers =
        ARENA_ARRAY(&snapshot->arena, const struct thread *, pool->worker_count);
    size_t count = 0;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        workers[count++] = worker;

    struct party *party = party_of_threads(snapshot, workers, count, role);
    party->id = pool->id;
    party->is_pool = true;
    party->name = pool->name;
    party->library = pool->library;
    party->stopgap = pool->stopgap;
    party->created_at = pool->created_at;
    party->max_workers = pool->max_workers;
    party->of_processes = pool->of_processes;
    party->is_event_loop = pool->is_event_loop;
    party->origins = pool->origins;
    party->tasks_started = pool->tasks_started;
    add_timing(party, &pool->timing);
    return party;
}

struct party *party_of_resource(struct snapshot *snapshot, const struct resource *resource,
                                enum role role)
{
    struct party *party = party_of_threads(
        snapshot, (const struct thread *const *)resource->holders, resource->holder_count, role);
    party->id = resource->id;
    party->is_resource = true;
    party->name = resource->name;
    party->library = resource->library;
    party->stopgap = resource->stopgap;
    party->max_workers = resource->size;
    party->self_waiting = 0;
    FOR_EACH(holder, resource->holders, resource->holder_count)
        party->self_waiting += (*holder)->wait.resource == resource;
    add_timing(party, &resource->timing);
    return party;
}

struct party *party_of_hazard(struct snapshot *snapshot, const struct hazard *hazard)
{
    struct arena *arena = &snapshot->arena;
    struct pool *pool = hazard->pool;
    struct task task = {.submitted_at = hazard->submitted_at};
    struct need need = {.kind = NEED_POOL, .pool = pool, .task = &task};
    const struct thread thread = {
        .tid = hazard->tid,
        .name = pool->name,
        .wait = {.kind = hazard->wait, .fd = -1, .need = &need, .advice = hazard->advice},
        .stack = hazard->stack,
        .pool = pool,
        .activity = ACTIVITY_BLOCKED,
    };
    struct party_waiter waiter = waiter_of(&thread, false);
    struct waiters *waiters = merge(arena, &waiter, 1);

    /* The wait is over, so what the workers do by now is beside the point. */
    struct party *party = party_of_pool(snapshot, pool, ROLE_CAUSE);
    party->waiters = NULL;
    DL_APPEND(party->waiters, waiters);
    party->workers = hazard->workers;
    party->blocked = party->self_waiting = 1;
    party->idle = 0;
    party->origins = NULL;
    add_timing(party, &(struct timing){.backlog = QUEUE_UNKNOWN, .load = LOAD_UNKNOWN});
    return party;
}
