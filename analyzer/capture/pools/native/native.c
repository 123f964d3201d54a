#include "capture/pools/native/native.h"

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
    struct id_table backlogs; /* by pool */
    struct id_table labels;   /* by pool */
    size_t first_pool;        /* of ours in this look */
};

struct native_pools *native_pools_create(void)
{
    return XCNEW(struct native_pools);
}

void native_pools_destroy(struct native_pools *native)
{
    workers_deinit(&native->workers);
    id_table_clear(&native->backlogs, NULL);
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

static void add_worker(struct native_pools *native, struct dry_run *dry, struct pool *pool,
                       const struct worker *worker)
{
    static const char *const whys[] = {
        [ACTIVITY_RUNNING] = "it is running",
        [ACTIVITY_IDLE] = "it waits where its loop takes work",
        [ACTIVITY_BLOCKED] = "it waits inside a task that its loop has called",
        [ACTIVITY_UNKNOWN] = "its place in its loop has not been found yet",
    };
    struct thread *thread = worker->thread;
    enum activity activity = worker_activity(worker);
    pool_add_worker(pool, thread, activity);
    thread->why = whys[activity];
    if (activity != ACTIVITY_BLOCKED)
        return;
    const struct pool_label *label = id_table_find(&native->labels, pool->id);
    if (thread->wait.kind == WAIT_NONE) { /* it is between two polls */
        thread->wait.kind = WAIT_SLEEP;
        thread->wait.expires = true;
    }
    thread->wait.repeats |= thread->polls;
    thread->wait.may_pace = pool->queued > 0 && worker->outlook == OUTLOOK_UNKNOWN &&
                            thread->polls && thread->wait.kind == WAIT_SLEEP;
    thread->wait.advice = label->advice;
    thread_table_progress(dry->threads, thread)->is_paced =
        pool->queued > 0 && thread->wait.expires &&
        (worker->outlook == OUTLOOK_ENDS_SOON || worker->outlook == OUTLOOK_STEPS);
}

/* Of a loop that has never been seen to take a task. */
static bool looks_like_pool(const struct group *group)
{
    FOR_EACH(member, group->members, group->count)
        if ((*member)->placement.dispatch && (*member)->site && !(*member)->site->calls_from_loop)
            return false;
    return group->count > 1;
}

/* Why trouble in the group can be no more than a suspect; or NULL. */
static const char *why_tentative(const struct group *group, const struct backlog *backlog)
{
    if (group->loop->has_no_queue)
        return "its threads repeat one call, and take from no queue";
    if (group->loop->is_on_fiber)
        return "its workers block on fibers, so that others may be free";
    if (backlog->is_batched && backlog->queued > 0)
        return "its tasks wait in a batch that a blocked worker has taken";
    if (group->may_lack_worker)
        return "a thread that computes may be one of its workers";
    return group->loop->has_had_queue ? NULL : "its loop has not been seen to empty a queue";
}

/* Siblings that idle while work waits cannot take it: each worker has a queue of its own, or they
 * are another pool. For a while they may just be slow to wake. */
static void add_group(struct native_pools *native, struct dry_run *dry, const struct group *group)
{
    const struct backlog *backlog = id_table_find(&native->backlogs, group->id);
    if (!backlog || !(group->loop->has_had_queue || backlog->more || looks_like_pool(group)))
        return;
    int64_t queued = group->loop->has_no_queue ? QUEUE_UNKNOWN : backlog->queued;
    bool has_work = queued > 0;
    struct pool *pool = add_labelled_pool(native, dry->look, group->id, model_of(group), has_work);
    struct pool *rest = NULL;
    const char *weakness = why_tentative(group, backlog);
    pool->tentative = weakness;
    pool->doubt = backlog->doubt ?: weakness;
    pool->queued = queued;
    pool->more_queued = has_work && (backlog->more || backlog->is_stale);
    pool->progress = backlog->progress;
    FOR_EACH(member, group->members, group->count) {
        bool is_apart = (has_work || backlog->doubt) && worker_activity(*member) == ACTIVITY_IDLE;
        if (is_apart && !rest) {
            rest = add_labelled_pool(native, dry->look, ~group->id, *member, false);
            rest->name = arena_printf(&dry->look->snapshot->arena, "%s (idle)", pool->name);
            rest->queued = 0;
        }
        add_worker(native, dry, is_apart ? rest : pool, *member);
    }
    pool->can_grow = rest && dry->threads->now_ms - backlog->since_ms < dry->look->stall_ms / 2;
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
    struct group *groups = members_group(workers, dry, &count);
    for (int regroupings = 0;; regroupings++) {
        bool has_changed = false;
        for (size_t i = 0; i < count && !(has_changed && regroupings < MOST_REGROUPINGS); i++)
            has_changed = backlog_update(&native->backlogs, workers, dry, &groups[i]);
        if (has_changed && regroupings == MOST_REGROUPINGS)
            snapshot_add_doubt(dry->look->snapshot, "its pools are not all told apart yet");
        if (!has_changed || regroupings == MOST_REGROUPINGS)
            break;
        groups = members_group(workers, dry, &count);
    }
    FOR_EACH(worker, workers->all, workers->count) {
        struct native_progress *progress = thread_table_progress(dry->threads, (*worker)->thread);
        progress->is_idle = (*worker)->placement.loop && !(*worker)->placement.dispatch;
        progress->is_paced = false;
    }
    FOR_EACH(group, groups, count)
        add_group(native, dry, group);
}

static bool may_be_idle(const struct wait *wait)
{
    return (!wait->need || wait->need->kind == NEED_OUTSIDE) && !wait->resource &&
           wait->kind != WAIT_LOCK &&
           (wait->object || wait->kind == WAIT_ACCEPT || wait->kind == WAIT_POLL);
}

/* What can be said of threads that wait with one stack, and are in no known pool. */
struct lookalike {
    const char *why; /* NULL if they are no pool at all */
    enum activity activity;
    bool may_have_queue;
};

static struct lookalike describe_lookalike(struct look_context *look, const struct worker *worker)
{
    const struct wait_site *site = worker->site;
    const struct wait *wait = &worker->thread->wait;
    if (wait->kind == WAIT_LOCK && !wait->need && glibc_lock_owner(look->target, worker->thread))
        return (struct lookalike){"the owner of its lock has ended", ACTIVITY_BLOCKED, true};
    if (site->doubt && (site->calls_from_loop || may_be_idle(wait)))
        return (struct lookalike){site->doubt, ACTIVITY_UNKNOWN, true};
    if (!may_be_idle(wait))
        return (struct lookalike){
            site->is_opaque && site->calls_from_loop ? "its registers could not be read" : NULL,
            ACTIVITY_UNKNOWN, true};
    /* One that would go on to wait for a descriptor has a connection to itself, and no pool. */
    if (worker->placement.dispatch)
        return (struct lookalike){worker->placement.loop->idles_on_futex
                                      ? "it would go on to wait elsewhere, with nothing queued"
                                      : NULL,
                                  ACTIVITY_UNKNOWN, false};
    return (struct lookalike){"no frame of its stack was seen to run tasks", ACTIVITY_IDLE, false};
}

void native_pools_add_lookalikes(struct native_pools *native, struct dry_run *dry)
{
    struct look_context *look = dry->look;
    FOR_EACH(each, native->workers.all, native->workers.count) {
        struct thread *thread = (*each)->thread;
        const struct wait_site *site = (*each)->site;
        if (thread->pool || !site || site->waiters < 2)
            continue;
        struct lookalike alike = describe_lookalike(look, *each);
        if (!alike.why)
            continue;
        struct pool *pool = snapshot_pool(look->snapshot, site->id)
                                ?: add_labelled_pool(native, look, site->id, *each, false);
        pool_add_worker(pool, thread, alike.activity);
        thread->why = alike.why;
        pool->tentative |= alike.activity != ACTIVITY_IDLE;
        pool->doubt = alike.may_have_queue ? alike.why : pool->doubt;
        pool->queued = pool->doubt ? QUEUE_UNKNOWN : 0;
        pool->progress += thread->progress;
        thread->wait.repeats |= thread->polls && pool->tentative;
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
