#include "capture/waits/held.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/dryrun/holders.h"
#include "capture/dryrun/queue.h"
#include "capture/waits/follow.h"

#include <utlist.h>

enum { MOST_HOLDERS = 64, MOST_SITES = 4096, PAUSE_MS = 1000, LONGEST_PAUSE_MS = 16000 };

struct acquiring_site {
    enum acquiring acquiring;
    struct retry retry; /* while that is unknown */
};

struct held_object {
    uint64_t id;
    bool is_complete;
    size_t count;
    struct holder {
        pid_t inner_tid;
        uint64_t progress;
    } holders[MOST_HOLDERS];
};

void held_waits_deinit(struct held_waits *waits)
{
    id_table_clear(&waits->sites, NULL);
    id_table_clear(&waits->objects, NULL);
}

static bool is_unexplained(const struct thread *thread)
{
    const struct wait *wait = &thread->wait;
    return wait->object && !wait->need && !wait->resource && !thread->managed &&
           may_be_blocked(thread);
}

/* Locks are taken all the time, so only a wait that has lasted is of interest. */
static bool has_lasted(const struct look_context *look, const struct thread *thread)
{
    return is_unexplained(thread) && !thread->wait.expires && thread->wait_site &&
           (look->thorough || thread->still_ms >= look->stall_ms / 4);
}

static void put_off(struct retry *retry, int64_t now_ms)
{
    retry->pause_ms = MIN(MAX(2 * retry->pause_ms, PAUSE_MS), LONGEST_PAUSE_MS);
    retry->due_ms = now_ms + retry->pause_ms;
}

static bool may_acquire(struct held_waits *waits, struct dry_run *dry, struct thread *thread)
{
    struct acquiring_site *site =
        ID_TABLE_GET(&waits->sites, thread->wait_site, struct acquiring_site);
    if (site->acquiring == ACQUIRING_UNKNOWN && dry->threads->now_ms >= site->retry.due_ms &&
        dry_run_has_budget(dry)) {
        site->acquiring = waits_to_acquire(dry, thread);
        put_off(&site->retry, dry->threads->now_ms);
    }
    return site->acquiring == ACQUIRING_PERHAPS;
}

static void remember(struct held_waits *waits, const struct holding *holding, bool is_complete)
{
    uint64_t id = wait_object(&holding->waiter->wait);
    struct held_object *object = ID_TABLE_GET(&waits->objects, id, struct held_object);
    object->id = id;
    object->is_complete = is_complete;
    FOR_EACH(holder, object->holders, object->count)
        if (holder->inner_tid == holding->holder->inner_tid)
            return;
    if (object->count < MOST_HOLDERS)
        object->holders[object->count++] =
            (struct holder){holding->holder->inner_tid, holding->holder->progress};
    else
        object->is_complete = false;
}

static void update(struct held_waits *waits, struct dry_run *dry)
{
    struct look_context *look = dry->look;
    struct snapshot *snapshot = look->snapshot;
    struct thread **waiters =
        ARENA_ARRAY(&snapshot->arena, struct thread *, snapshot->thread_count);
    size_t lasting = 0, count = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (has_lasted(look, thread))
            waiters[lasting++] = thread;
    uint64_t hash = HASH_SEED;
    for (size_t i = 0; lasting > 1 && i < lasting; i++) {
        if (may_acquire(waits, dry, waiters[i])) {
            hash = hash_number(hash_number(hash, waiters[i]->tid), waiters[i]->progress);
            waiters[count++] = waiters[i];
        }
    }
    if (count < 2 || (hash == waits->tried && waits->is_complete) ||
        dry->threads->now_ms < waits->retry.due_ms || !dry_run_has_budget(dry))
        return;
    struct holdings holdings = find_holdings(dry, waiters, count);
    bool is_same = hash == waits->tried;
    if (!is_same || holdings.list) /* a try that fails takes nothing away */
        id_table_clear(&waits->objects, NULL);
    for (const struct holding *holding = holdings.list; holding; holding = holding->next)
        remember(waits, holding, holdings.is_complete);
    waits->tried = hash;
    waits->is_complete = holdings.is_complete;
    waits->retry.pause_ms = is_same ? waits->retry.pause_ms : 0;
    put_off(&waits->retry, dry->threads->now_ms);
}

/* NULL if one of them has got on, and so may have let go. */
static struct thread **holders_of(const struct held_object *object, struct snapshot *snapshot)
{
    struct thread **threads = ARENA_ARRAY(&snapshot->arena, struct thread *, object->count);
    for (size_t i = 0; i < object->count; i++) {
        threads[i] = snapshot_thread(snapshot, object->holders[i].inner_tid);
        if (!threads[i] || threads[i]->progress != object->holders[i].progress)
            return NULL;
    }
    return threads;
}

static const char *doubt_about(const struct held_object *object)
{
    return object->is_complete ? NULL : "letting the holders go on releases these waits";
}

/* It has no name of its own, so it is known by the function that borrows from it. */
static struct resource *add_resource(struct look_context *look, const struct held_object *object,
                                     struct thread **holders, struct thread *waiter)
{
    const struct frame *borrower = stack_culprit(look_stack(look, waiter));
    struct resource *resource = ARENA_NEW(&look->snapshot->arena, struct resource);
    *resource = (struct resource){
        .id = hash_number(HASH_SEED, object->id),
        .name = borrower && borrower->function ? borrower->function : "permits",
        .holders = holders,
        .holder_count = object->count,
        .all_holders_known = object->is_complete,
        .inferred_from = doubt_about(object),
    };
    DL_APPEND(look->snapshot->resources, resource);
    return resource;
}

static void follow(struct look_context *look, const struct held_object *object)
{
    struct snapshot *snapshot = look->snapshot;
    struct thread **holders = holders_of(object, snapshot);
    struct resource *resource = NULL;
    FOR_EACH(thread, snapshot->threads, holders ? snapshot->thread_count : 0) {
        struct wait *wait = &thread->wait;
        if (!is_unexplained(thread) || wait_object(wait) != object->id)
            continue;
        if (object->count == 1 && wait_object(&holders[0]->wait) != object->id) {
            wait->kind = WAIT_LOCK;
            wait->need = need_thread(snapshot, holders[0], doubt_about(object));
        } else {
            wait->resource = resource ? resource : add_resource(look, object, holders, thread);
            resource = wait->resource;
        }
    }
}

void held_waits_follow(struct held_waits *waits, struct dry_run *dry)
{
    if (id_table_count(&waits->sites) > MOST_SITES)
        id_table_sweep(&waits->sites, NULL);
    update(waits, dry);
    ID_TABLE_FOR_EACH(struct held_object, object, &waits->objects)
        follow(dry->look, object);
}
