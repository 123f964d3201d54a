#include "capture/waits/queued.h"

#include "base/macros.h"
#include "capture/dryrun/queue.h"
#include "capture/dryrun/release.h"

enum {
    MOST_WAYS_OUT = 4,
    /* Between tries that leave some wait unexplained: its task may not have been queued yet. */
    FIRST_PAUSE_MS = 100,
    LONGEST_MOVING_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 16000,
    /* A try at a queue that is too long is dear, so those are made ever more seldom. */
    LONGEST_VAIN_PAUSE_MS = 3600000,
};

struct way_out {
    uint64_t pool; /* its id; or 0 */
    pid_t by;
    uint64_t progress; /* of that thread */
    bool is_proven;
};

struct explained_wait {
    uint64_t progress;
    bool was_seen, is_steady; /* it has not got on since the look before */
    bool for_room;
    enum wait_outlook outlook;
    size_t count;
    struct way_out ways[MOST_WAYS_OUT];
};

struct stalled_pool {
    uint64_t dispatch; /* of one that its source has not given any */
    uint64_t progress;
    int64_t tried_ms, pause_ms, budget_us;
    bool was_seen, may_grow;
    /* In a row. One may come of a copy that a producer has torn, in which the queue has no end. */
    unsigned overlong_tries;
    const char *doubt; /* that the latest try left */
};

void queued_waits_deinit(struct queued_waits *waits)
{
    id_table_clear(&waits->by_tid, NULL);
    id_table_clear(&waits->by_pool, NULL);
}

static struct explained_wait *known_wait_of(struct queued_waits *waits, const struct thread *thread)
{
    return ID_TABLE_GET(&waits->by_tid, thread->tid, struct explained_wait);
}

static bool still_holds(const struct way_out *way, const struct snapshot *snapshot)
{
    if (way->pool) {
        const struct pool *pool = snapshot_pool(snapshot, way->pool);
        return pool && pool->queued != 0;
    }
    const struct thread *by = snapshot_thread(snapshot, way->by);
    return by && (by->progress == way->progress || by->wait.expires);
}

static void forget_outdated(struct queued_waits *waits, const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct explained_wait *known = known_wait_of(waits, thread);
        bool is_steady = known->was_seen && known->progress == thread->progress;
        bool holds = is_steady;
        FOR_EACH(way, known->ways, known->count)
            holds = holds && still_holds(way, snapshot);
        if (!holds)
            *known = (struct explained_wait){.progress = thread->progress, .was_seen = true};
        known->is_steady = is_steady;
    }
    id_table_sweep(&waits->by_tid, NULL);
}

static void remember(struct queued_waits *waits, const struct release *release)
{
    struct explained_wait *known = known_wait_of(waits, release->waiter);
    struct way_out found = {release->queue ? release->queue->id : 0,
                            release->by ? release->by->inner_tid : 0,
                            release->by ? release->by->progress : 0, release->is_proven};
    known->for_room |= release->for_room;
    FOR_EACH(way, known->ways, known->count) {
        if (way->pool == found.pool && way->by == found.by) {
            way->is_proven |= found.is_proven;
            return;
        }
    }
    if (known->count < MOST_WAYS_OUT)
        known->ways[known->count++] = found;
}

static bool is_native_and_backed_up(const struct pool *pool)
{
    return pool->queued > 0 && pool_is_all_blocked(pool) &&
           pool->workers->kind == THREAD_OF_KERNEL && !pool->workers->managed;
}

struct proof_readiness {
    bool is_steady, has_unexplained, has_inferred;
};

static struct proof_readiness readiness_of(struct queued_waits *waits, const struct pool *pool)
{
    struct proof_readiness readiness = {.is_steady = true};
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        const struct explained_wait *known = known_wait_of(waits, worker);
        readiness.is_steady &= known->is_steady;
        readiness.has_unexplained |=
            !worker->wait.need &&
            (!known->count || (worker->wait.expires && known->outlook < OUTLOOK_RETRIES));
        FOR_EACH(way, known->ways, known->count)
            readiness.has_inferred |= !way->is_proven;
    }
    return readiness;
}

/* A pool that the program describes comes with its queue, but not with the call that takes from it.
 */
static void find_dispatch(struct dry_run *dry, struct pool *pool, struct stalled_pool *stalled)
{
    struct guest *guest = pool->workers->dispatch ? NULL : guest_of(dry, pool->workers);
    if (!guest)
        return;
    if (!stalled->dispatch)
        stalled->dispatch = queue_find(dry, guest, pool->workers->next).dispatch;
    for (struct thread *worker = pool->workers; worker; worker = worker->next)
        worker->dispatch = stalled->dispatch;
}

static bool is_too_long(const struct stalled_pool *stalled)
{
    return stalled->overlong_tries > 1;
}

/* A look with a larger budget may succeed where the last try failed. */
static bool is_due(const struct stalled_pool *stalled, const struct pool *pool,
                   const struct dry_run *dry)
{
    bool has_moved = stalled->progress != pool->progress;
    int64_t pause_ms =
        has_moved ? MIN(stalled->pause_ms, LONGEST_MOVING_PAUSE_MS) : stalled->pause_ms;
    return (dry->look->budget_us > 2 * stalled->budget_us && !is_too_long(stalled)) ||
           dry->threads->now_ms - stalled->tried_ms >= pause_ms;
}

static void try_for_proof(struct queued_waits *waits, struct dry_run *dry, struct pool **pools,
                          size_t count)
{
    struct snapshot *snapshot = dry->look->snapshot;
    FOR_EACH(pool, pools, count)
        find_dispatch(dry, *pool, id_table_find(&waits->by_pool, (*pool)->id));
    struct releases releases = find_releases(dry, pools, count);
    for (const struct release *release = releases.list; release; release = release->next)
        remember(waits, release);
    for (size_t i = 0; i < snapshot->thread_count; i++) {
        struct explained_wait *known = known_wait_of(waits, &snapshot->threads[i]);
        known->outlook = MAX(known->outlook, releases.outlooks[i]);
    }
    FOR_EACH(pool, pools, count) {
        struct stalled_pool *stalled = id_table_find(&waits->by_pool, (*pool)->id);
        stalled->may_grow = releases.may_grow;
        stalled->doubt = releases.doubt;
        /* A try that comes to no end does not show that such a queue has become shorter. */
        if (releases.is_too_long)
            stalled->overlong_tries++;
        else if (!releases.doubt || !is_too_long(stalled))
            stalled->overlong_tries = 0;
        stalled->progress = (*pool)->progress;
        stalled->budget_us = dry->look->budget_us;
        stalled->tried_ms = dry->threads->now_ms;
        stalled->pause_ms = is_too_long(stalled)
                                ? MIN(4 * stalled->pause_ms, LONGEST_VAIN_PAUSE_MS)
                                : MIN(MAX(2 * stalled->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    }
}

static void update(struct queued_waits *waits, struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    struct pool **pools = ARENA_ARRAY(&snapshot->arena, struct pool *, snapshot->pool_count);
    size_t count = 0;
    bool any_due = false;
    waits->is_pending = false;
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        if (!is_native_and_backed_up(pool))
            continue;
        struct stalled_pool *stalled = ID_TABLE_GET(&waits->by_pool, pool->id, struct stalled_pool);
        struct proof_readiness readiness = readiness_of(waits, pool);
        /* A single look has nothing to compare with. */
        if (readiness.is_steady || !dry->look->stall_ms) {
            pools[count++] = pool;
            any_due |=
                (readiness.has_unexplained || readiness.has_inferred) && is_due(stalled, pool, dry);
        }
        waits->is_pending |= !stalled->was_seen && readiness.has_unexplained;
        stalled->was_seen = true;
    }
    id_table_sweep(&waits->by_pool, NULL);
    if (any_due && dry_run_has_budget(dry))
        try_for_proof(waits, dry, pools, count);
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        const struct stalled_pool *stalled = id_table_find(&waits->by_pool, pool->id);
        pool->can_grow |= stalled && stalled->may_grow;
        if (!stalled || !stalled->doubt || !readiness_of(waits, pool).has_unexplained)
            continue;
        if (is_too_long(stalled))
            snapshot_add_caveat(
                snapshot,
                "a queue is too long for a dry run, so a deadlock behind it shows as starvation",
                false);
        else
            snapshot_add_doubt(snapshot, stalled->doubt);
    }
}

static struct need *need_of(struct snapshot *snapshot, const struct way_out *way)
{
    const char *doubt = way->is_proven ? NULL : "running the queued tasks wakes these waits";
    if (way->pool)
        return need_pool(snapshot, snapshot_pool(snapshot, way->pool), doubt);
    return need_thread(snapshot, snapshot_thread(snapshot, way->by), doubt);
}

void queued_waits_follow(struct queued_waits *waits, struct dry_run *dry)
{
    struct snapshot *snapshot = dry->look->snapshot;
    forget_outdated(waits, snapshot);
    update(waits, dry);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct explained_wait *known = known_wait_of(waits, thread);
        struct wait *wait = &thread->wait;
        if (!known->count || wait->need || wait->kind == WAIT_NONE)
            continue;
        /* Tries that end by themselves in time make no deadlock, though they repeat. */
        wait->repeats = known->outlook == OUTLOOK_RETRIES;
        wait->expires &= known->outlook != OUTLOOK_STAYS;
        wait->kind = known->for_room ? WAIT_ROOM : wait->kind;
        wait->need =
            known->count > 1 ? need_new(snapshot, NEED_ANY) : need_of(snapshot, known->ways);
        FOR_EACH(way, known->ways, known->count > 1 ? known->count : 0)
            need_add_part(wait->need, need_of(snapshot, way));
    }
}
