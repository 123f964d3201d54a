#include "verdict/parties.h"

#include "base/hash.h"
#include "base/macros.h"

#include <stdlib.h>
#include <utlist.h>

/* A thread, with what decides whom it is merged with. */
struct member {
    const struct thread *thread;
    const struct need *need;
    enum awaits awaits;
    uint64_t likeness;
};

static const struct pool *pool_needed(const struct need *need)
{
    return need->kind == NEED_THREAD && need->task ? need->thread->pool : need->pool;
}

static enum awaits awaits_of(const struct thread *thread, const struct need *need)
{
    if (!need)
        return AWAITS_UNKNOWN;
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

static uint64_t awaited_id_of(const struct need *need)
{
    if (!need)
        return 0;
    return need->pool ? need->pool->id : party_id_of(need->thread);
}

static struct member member_of(const struct thread *thread)
{
    struct member member = {thread, leading_need(thread, thread->wait.need), AWAITS_UNKNOWN, 0};
    member.awaits = awaits_of(thread, member.need);
    uint64_t awaited = awaited_id_of(member.need);
    /* Threads that are alike and wait for one another are shown apart, or one would await itself.
     */
    if (member.awaits == AWAITS_THREAD && member.need->thread->wait.kind == thread->wait.kind &&
        stack_equal(member.need->thread->stack, thread->stack))
        awaited = member.need->thread->tid;
    const uint64_t traits[] = {thread->wait.kind, thread->activity, member.awaits, awaited};
    member.likeness = stack_hash(thread->stack);
    FOR_EACH(trait, traits, COUNT_OF(traits))
        member.likeness = hash_number(member.likeness, *trait);
    return member;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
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
    if (thread->pool)
        return thread->activity;
    return thread->wait.kind == WAIT_NONE ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
}

/* "open a, open b, open c and others" */
static const char *list_details(struct arena *arena, const struct member *members, size_t count)
{
    enum { MOST_DETAILS = 4 };
    const char *shown[MOST_DETAILS], *list = NULL;
    size_t known = 0;
    FOR_EACH(member, members, count) {
        const char *detail = member->thread->wait.detail;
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

static struct waiters *merge(struct arena *arena, const struct member *members, size_t count)
{
    const struct thread *first = members->thread;
    struct waiters *waiters = ARENA_NEW(arena, struct waiters);
    *waiters = (struct waiters){
        .tids = ARENA_ARRAY(arena, pid_t, count),
        .name = first->name,
        .activity = activity_of(first),
        .wait = first->wait.kind,
        .repeats = first->wait.repeats,
        .awaits = members->awaits,
        .awaited_id = awaited_id_of(members->need),
        .detail = list_details(arena, members, count),
        .advice = first->wait.advice,
        .stack = first->stack,
    };
    if (members->awaits == AWAITS_THREAD) {
        waiters->awaited_name = members->need->thread->name;
        waiters->awaited_tid = members->need->thread->tid;
    } else if (members->need) {
        waiters->awaited_name = pool_needed(members->need)->name;
    }
    FOR_EACH(member, members, count) {
        waiters->tids[waiters->count++] = member->thread->tid;
        if (member->thread->wait.need)
            list_tasks(arena, waiters, member->thread, member->thread->wait.need);
    }
    return waiters;
}

static int blame(const struct waiters *waiters)
{
    if (waiters->activity != ACTIVITY_BLOCKED)
        return waiters->activity == ACTIVITY_RUNNING;
    /* Whoever waits for another thread is that thread's victim. */
    static const int by_target[] = {
        [AWAITS_THREAD] = 2, [AWAITS_UNKNOWN] = 3, [AWAITS_OTHER_POOL] = 4, [AWAITS_OWN_POOL] = 5};
    return by_target[waiters->awaits];
}

static int compare_blame(const struct waiters *a, const struct waiters *b)
{
    if (blame(a) != blame(b))
        return blame(b) - blame(a);
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->tids[0] - b->tids[0];
}

static struct waiters *merge_alike(struct arena *arena, const struct thread *const *threads,
                                   size_t count)
{
    struct member *members = ARENA_ARRAY(arena, struct member, count);
    for (size_t i = 0; i < count; i++)
        members[i] = member_of(threads[i]);
    qsort(members, count, sizeof *members, compare_members);

    struct waiters *list = NULL;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && members[end].likeness == members[start].likeness)
            end++;
        struct waiters *waiters = merge(arena, &members[start], end - start);
        DL_APPEND(list, waiters);
    }
    DL_SORT(list, compare_blame);
    return list;
}

static struct party *party_of_waiters(struct arena *arena, struct waiters *list, enum role role)
{
    struct party *party = ARENA_NEW(arena, struct party);
    *party = (struct party){.role = role, .queued = QUEUE_UNKNOWN, .waiters = list};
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
    struct party *party = party_of_waiters(arena, merge_alike(arena, threads, count), role);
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
    DL_FOREACH_SAFE(merge_alike(&snapshot->arena, threads, count), waiters, rest) {
        waiters->prev = waiters;
        waiters->next = NULL;
        struct party *party = party_of_waiters(&snapshot->arena, waiters, role);
        DL_APPEND(parties, party);
    }
    return parties;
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
    party->queued = pool->queued;
    party->origins = pool->origins;
    party->tasks_started = pool->tasks_started;
    party->stalled_ms = pool->stalled_ms;
    party->longest_block_ms = MAX(party->longest_block_ms, pool->stalled_ms);
    return party;
}
