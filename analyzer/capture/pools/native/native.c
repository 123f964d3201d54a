#include "capture/pools/native/native.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/dryrun/task_names.h"
#include "capture/pools/native/backlog.h"
#include "capture/pools/native/naming.h"
#include "capture/threads/glibc.h"

#include <libiberty/libiberty.h>

/* A count may show that workers belong elsewhere, and so may the counts of their new pools. */
enum { MOST_REGROUPINGS = 6 };

struct native_pools {
    struct workers workers;
    struct backlogs backlogs;
    struct id_table labels; /* by pool */
    size_t first_pool;      /* of ours in this look */
};

struct native_pools *native_pools_create(void)
{
    return XCNEW(struct native_pools);
}

void native_pools_destroy(struct native_pools *native)
{
    workers_deinit(&native->workers);
    id_table_clear(&native->backlogs.by_pool, NULL);
    id_table_clear(&native->labels, NULL);
    free(native);
}

static struct pool *add_labelled_pool(struct native_pools *native, struct look_context *look,
                                      uint64_t id, const struct worker *model, bool of_interest)
{
    struct pool_label *label = ID_TABLE_GET(&native->labels, id, struct pool_label);
    label_pool(label, look, model->thread, model->site, model->placement.dispatch,
               of_interest || look->thorough);
    struct pool *pool = snapshot_add_pool(look->snapshot, id, label->name);
    pool->library = label->library;
    pool->stopgap = label->stopgap;
    return pool;
}

static const struct worker *model_of(const struct group *group)
{
    const struct worker *model = *group->members;
    FOR_EACH(member, group->members, group->count)
        if ((*member)->site && (!model->site || !model->placement.dispatch ||
                                (model->thread->tid == (*group->members)->thread->tid &&
                                 (*member)->placement.dispatch)))
            model = *member;
    return model;
}

static void add_worker(struct native_pools *native, struct pool *pool, const struct worker *worker,
                       const struct backlog *backlog)
{
    struct thread *thread = worker->thread;
    enum activity activity = worker_activity(worker);
    pool_add_worker(pool, thread, activity);
    if (activity != ACTIVITY_BLOCKED)
        return;
    const struct pool_label *label = id_table_find(&native->labels, pool->id);
    if (thread->wait.kind == WAIT_NONE) { /* it is between two polls */
        thread->wait.kind = WAIT_SLEEP;
        thread->wait.expires = true;
    }
    thread->wait.repeats |= thread->polls;
    thread->wait.may_pace = backlog->may_pace && thread->polls && thread->wait.kind == WAIT_SLEEP;
    thread->wait.advice = label->advice;
}

/* Of a loop that has never been seen to take a task. */
static bool looks_like_pool(const struct group *group)
{
    FOR_EACH(member, group->members, group->count)
        if ((*member)->placement.dispatch && (*member)->site && !(*member)->site->calls_from_loop)
            return false;
    return group->count > 1;
}

/* Siblings that idle while work waits cannot take it: each worker has a queue of its own, or they
 * are another pool. For a while they may just be slow to wake. */
static void add_group(struct native_pools *native, struct dry_run *dry, const struct group *group)
{
    const struct backlog *backlog = id_table_find(&native->backlogs.by_pool, group->id);
    if (!backlog || !(group->loop->has_had_queue || looks_like_pool(group)))
        return;
    bool has_work = backlog->queued > 0;
    struct pool *pool = add_labelled_pool(native, dry->look, group->id, model_of(group), has_work);
    struct pool *rest = NULL;
    pool->tentative = !group->loop->has_had_queue || group->loop->is_on_fiber;
    pool->queued = backlog->queued;
    pool->more_queued = backlog->more || (has_work && backlog->is_stale);
    pool->progress = backlog->progress;
    FOR_EACH(member, group->members, group->count) {
        bool is_apart = has_work && worker_activity(*member) == ACTIVITY_IDLE;
        if (is_apart && !rest) {
            rest = add_labelled_pool(native, dry->look, ~group->id, *member, false);
            rest->name = arena_printf(&dry->look->snapshot->arena, "%s (idle)", pool->name);
            rest->queued = 0;
        }
        add_worker(native, is_apart ? rest : pool, *member, backlog);
    }
    pool->can_grow = rest && dry->threads->now_ms - backlog->since_ms < dry->look->stall_ms;
    pool->is_event_loop = pool->worker_count == 1 && group->loop->idles_in_poll;
    /* The one thread that writes a program's output is meant to be held up by the reader. */
    if (pool->worker_count == 1 && !pool->is_event_loop)
        pool->workers->wait.may_pace |= pool->workers->wait.kind == WAIT_WRITE;
}

/* Shells, compilers and the like are not worth a sandbox. The loop of an interpreter or of a
 * scheduler of green threads would pass for a pool's. */
static bool may_have_pool(const struct snapshot *snapshot)
{
    return !snapshot->unread_runtime && (snapshot->thread_count > 1 || snapshot->clients);
}

void native_pools_add(struct native_pools *native, struct dry_run *dry)
{
    struct workers *workers = &native->workers;
    native->first_pool = dry->look->snapshot->pool_count;
    workers->count = 0;
    id_table_sweep(&native->labels, NULL);
    if (!may_have_pool(dry->look->snapshot))
        return;
    workers_update(workers, dry);
    backlogs_begin_look(&native->backlogs);
    size_t count;
    struct group *groups = workers_group(workers, dry, &count);
    for (int regroupings = 0;; regroupings++) {
        bool has_changed = false;
        for (size_t i = 0; i < count && !(has_changed && regroupings < MOST_REGROUPINGS); i++)
            has_changed = backlog_update(&native->backlogs, workers, dry, &groups[i]);
        if (!has_changed || regroupings == MOST_REGROUPINGS)
            break;
        groups = workers_group(workers, dry, &count);
    }
    FOR_EACH(group, groups, count)
        add_group(native, dry, group);
}

/* Every thread waits for another, with no timeout, and nothing outside can end a wait. */
static bool is_at_standstill(const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        const struct wait *wait = &thread->wait;
        if (!wait->object || wait->expires || thread->managed ||
            (thread->pool && thread->pool->queued) ||
            (wait->need && wait->need->kind == NEED_OUTSIDE))
            return false;
    }
    return true;
}

static void add_suspect(struct native_pools *native, struct look_context *look, uint64_t id,
                        const struct worker *worker)
{
    struct pool *pool = snapshot_pool(look->snapshot, id);
    if (!pool)
        pool = add_labelled_pool(native, look, id, worker, true);
    pool->tentative = true;
    pool->progress += worker->thread->progress;
    worker->thread->wait.repeats |= worker->thread->polls;
    pool_add_worker(pool, worker->thread, ACTIVITY_BLOCKED);
}

static bool add_standstill(struct native_pools *native, struct look_context *look)
{
    if (!is_at_standstill(look->snapshot))
        return false;
    bool has_blocked_pool = false;
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next) {
        if (pool->index >= native->first_pool && pool_is_all_blocked(pool)) {
            pool->queued = QUEUE_UNKNOWN;
            has_blocked_pool = true;
        }
    }
    FOR_EACH(worker, native->workers.all, has_blocked_pool ? 0 : native->workers.count)
        if (!(*worker)->thread->pool && !(*worker)->thread->wait.need)
            add_suspect(native, look, HASH_SEED, *worker);
    return true;
}

static bool may_be_idle(const struct worker *worker)
{
    const struct wait *wait = &worker->thread->wait;
    return !wait->need || wait->need->kind == NEED_OUTSIDE
               ? !wait->resource && wait->kind != WAIT_LOCK &&
                     (wait->object || wait->kind == WAIT_ACCEPT || wait->kind == WAIT_POLL)
               : false;
}

void native_pools_add_lookalikes(struct native_pools *native, struct dry_run *dry)
{
    struct look_context *look = dry->look;
    bool is_dead = native->workers.count && add_standstill(native, look);
    FOR_EACH(each, native->workers.all, is_dead ? 0 : native->workers.count) {
        const struct worker *worker = *each;
        const struct wait_site *site = worker->site;
        if (worker->thread->pool || !site || site->waiters < 2)
            continue;
        /* It is a thread that waits on a socket or in epoll that cannot be asked for registers. */
        bool is_unknown =
            site->was_searched ? site->is_opaque && !may_be_idle(worker) : !dry_run_has_budget(dry);
        bool owner_has_ended = worker->thread->wait.kind == WAIT_LOCK &&
                               !worker->thread->wait.need &&
                               glibc_lock_owner(look->target, worker->thread);
        if ((is_unknown && site->calls_from_loop) || owner_has_ended) {
            add_suspect(native, look, site->id, worker);
        } else if (may_be_idle(worker)) {
            struct pool *pool = snapshot_pool(look->snapshot, site->id);
            pool = pool ? pool : add_labelled_pool(native, look, site->id, worker, false);
            pool->queued = 0;
            pool_add_worker(pool, worker->thread, ACTIVITY_IDLE);
        }
    }
    tell_pools_apart(look->snapshot, native->first_pool);
}

void native_pools_name_tasks(struct dry_run *dry)
{
    for (struct pool *pool = dry->look->snapshot->pools; pool; pool = pool->next)
        if (pool->queued > 0 && !pool->origins && pool_is_all_blocked(pool) &&
            pool->workers->prev->dispatch)
            pool->origins = name_queued_tasks(dry, pool->workers->prev);
}
