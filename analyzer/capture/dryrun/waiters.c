#include "capture/dryrun/waiters.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/threads/syscalls.h"

#include <limits.h>
#include <utlist.h>

enum {
    /* Resuming a thread may mean stopping it. Once so many that wait in one place have all come out
     * the same, the rest are taken to. */
    SAMPLES_PER_SITE = 4,
    /* Enough to get out of a retry loop, and through a few sleeps to the end of the task. */
    FEW_EXPIRIES = 8,
};

/* What became of the threads that wait in one place. */
struct site_tally {
    unsigned resumed, released, explained;
    enum wait_outlook outlook; /* of the last that was timed out */
    bool outlooks_differ;
};

static struct arena *arena_of(const struct experiment *experiment)
{
    return &experiment->dry->look->snapshot->arena;
}

static struct site_tally *tally_of(struct experiment *experiment, const struct thread *thread)
{
    uint64_t site = hash_number(hash_number(HASH_SEED, thread->wait_site), (uintptr_t)thread->pool);
    return ID_TABLE_GET(&experiment->sites, site, struct site_tally);
}

static struct waiter describe_waiter(struct target *target, struct thread *thread)
{
    struct waiter waiter = {thread, .own_listener = -1};
    struct descriptor descriptor;
    char path[PATH_MAX];
    if (syscall_path(thread) && target_read_text(target, syscall_path(thread), path, sizeof path))
        waiter.path = hash_text(HASH_SEED, path);
    if (target_describe_fd(target, thread->wait.fd, &descriptor)) {
        waiter.inode = descriptor.kind == DESCRIPTOR_PIPE ? descriptor.inode : 0;
        waiter.own_listener = descriptor.own_listener;
        waiter.is_unread = descriptor.unanswered;
    }
    return waiter;
}

/* A wait that has only just begun is not worth stopping a thread for, unless a task would end it.
 */
static bool may_be_poller(const struct look_context *look, const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    return is_blocked_worker(thread) && thread->wait.expires && !waiter->was_timed_out &&
           pool_is_all_blocked(thread->pool) &&
           (waiter->is_explained || look->thorough || thread->polls ||
            thread->still_ms >= look->stall_ms / 4);
}

void waiters_find_pollers(struct experiment *experiment)
{
    const struct look_context *look = experiment->dry->look;
    id_table_clear(&experiment->sites, NULL);
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        struct thread *thread = waiter->thread;
        if (!may_be_poller(look, waiter))
            continue;
        struct site_tally *tally = tally_of(experiment, thread);
        if (tally->resumed++ < SAMPLES_PER_SITE || tally->outlooks_differ) {
            struct guest *guest =
                tally->resumed <= MOST_RESUMED ? guest_of(experiment->dry, thread) : NULL;
            enum wait_outlook outlook =
                guest ? wait_outlook(experiment->dry, guest) : OUTLOOK_UNKNOWN;
            tally->outlooks_differ |= tally->resumed > 1 && outlook != tally->outlook;
            tally->outlook = outlook;
        }
        waiter->polls = tally->outlook >= OUTLOOK_RETRIES;
        waiter->was_timed_out = true;
        experiment->found.outlooks[thread - look->snapshot->threads] = tally->outlook;
    }
    id_table_clear(&experiment->sites, NULL);
}

void waiters_list(struct experiment *experiment)
{
    struct look_context *look = experiment->dry->look;
    size_t threads = look->snapshot->thread_count;
    experiment->waiters = ARENA_ARRAY(arena_of(experiment), struct waiter, threads);
    experiment->found.outlooks = ARENA_ARRAY(arena_of(experiment), enum wait_outlook, threads);
    FOR_EACH(thread, look->snapshot->threads, threads)
        if (thread->wait.kind != WAIT_NONE && !thread->wait.need && !thread->managed &&
            !(thread->pool && thread->activity != ACTIVITY_BLOCKED))
            experiment->waiters[experiment->count++] = describe_waiter(look->target, thread);
    FOR_EACH(waiter, experiment->waiters, experiment->count)
        if (waiter->thread->wait.object)
            copier_expect(&experiment->dry->sandbox.copier, waiter->thread->wait.object);
    waiters_find_pollers(experiment);
}

void waiters_add_release(struct experiment *experiment, struct waiter *waiter, bool is_proven)
{
    struct release *release = ARENA_NEW(arena_of(experiment), struct release);
    *release = waiter->cause;
    release->waiter = waiter->thread;
    release->is_proven = is_proven && !waiter->is_doubtful;
    waiter->is_explained = waiter->has_run = true;
    DL_APPEND(experiment->found.list, release);
}

/* By an effect on a descriptor or a path. */
static bool is_touched(const struct waiter *waiter, const struct effect *effect,
                       const struct descriptor *used)
{
    const struct wait *wait = &waiter->thread->wait;
    int fd = (int)effect->subject;
    switch (effect->kind) {
    case EFFECT_WROTE: /* one that polls several descriptors may have this among them */
        if (wait->kind == WAIT_WRITE)
            return false;
        return wait->fd == fd || (waiter->inode && waiter->inode == used->inode) ||
               (wait->kind == WAIT_POLL && wait->fd < 0 && is_blocked_worker(waiter->thread));
    case EFFECT_READ:
        return wait->kind == WAIT_WRITE && waiter->inode && waiter->inode == used->inode;
    case EFFECT_SERVED:
        return waiter->own_listener >= 0 &&
               waiter->own_listener ==
                   (used->kind == DESCRIPTOR_LISTENER ? fd : used->accepted_from);
    case EFFECT_OPENED:
        return waiter->path == effect->subject;
    default:
        return false;
    }
}

/* On its way to its first task, the helper both ends its own task and takes from the queue. */
static struct release cause_of(const struct effect *effect, const struct waiter *waiter,
                               struct release run)
{
    if (!run.queue || !run.by)
        return run;
    bool by_ending = effect->kind == EFFECT_WOKE && waiter->thread != run.by;
    return by_ending ? (struct release){.by = run.by} : (struct release){.queue = run.queue};
}

static void wake(struct waiter *waiter, const struct effect *effect, struct release cause)
{
    if (waiter->has_run || waiter->is_woken)
        return;
    waiter->is_woken = true;
    waiter->is_doubtful = effect->is_doubtful;
    waiter->by_loop = !effect->in_task;
    waiter->cause = cause_of(effect, waiter, cause);
}

void waiters_note_effects(struct experiment *experiment, const struct run_result *result,
                          struct release cause)
{
    struct id_table first_wakes = {0}; /* by futex, as there may be thousands of them */
    FOR_EACH(effect, result->effects, result->effect_count) {
        if (effect->kind == EFFECT_WOKE) {
            if (!id_table_find(&first_wakes, effect->subject))
                *ID_TABLE_GET(&first_wakes, effect->subject, struct effect) = *effect;
            continue;
        }
        struct descriptor used = {.accepted_from = -1};
        if (effect->kind != EFFECT_OPENED)
            target_describe_fd(experiment->dry->look->target, (int)effect->subject, &used);
        FOR_EACH(waiter, experiment->waiters, experiment->count)
            if (is_touched(waiter, effect, &used))
                wake(waiter, effect, cause);
    }
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        const struct effect *effect = id_table_find(&first_wakes, waiter->thread->wait.object);
        if (!effect && waiter->latest.tid)
            effect = id_table_find(&first_wakes, waiter->latest_futex);
        if (effect)
            wake(waiter, effect, cause);
    }
    id_table_clear(&first_wakes, NULL);
}

/* A thread that gets room in a full queue may use it up, and be back in the same wait. The
 * helper looks only if it must: it has ended its task once, and may free the task a second time. */
static bool has_refilled_queue(struct experiment *experiment, struct guest *waiter)
{
    struct guest *helper = experiment->helper;
    struct guest *taker = waiter->thread->pool == helper->thread->pool ? waiter : helper;
    struct run_request request;
    return worker_request(experiment->dry, taker, MOST_STACKS, DISPATCH_SKIP, MOST_TASKS,
                          &request) &&
           sandbox_run(&experiment->dry->sandbox, &request)->takes > 0;
}

/* A loop often hands over a task's result only after the task has returned. */
static void finish_task(struct experiment *experiment, struct thread *worker,
                        struct run_request *request, const struct run_result *returned)
{
    const struct dispatch *dispatch = dispatch_at(experiment->dry, worker->dispatch);
    if (!dispatch)
        return;
    request_continue(request, returned);
    request_set_dispatch(request, dispatch, DISPATCH_STOP, 0);
    request->most_expiries = 0;
    waiters_note_effects(experiment, sandbox_run(&experiment->dry->sandbox, request),
                         (struct release){.by = worker});
}

/* False if it is still in its wait. */
static bool resume(struct experiment *experiment, struct waiter *waiter, struct guest *guest,
                   struct run_request *request)
{
    struct thread *thread = waiter->thread;
    if (waiter->latest.tid)
        request->thread = waiter->latest;
    request->spurious_wake = waiter->is_woken;
    request->most_expiries = !thread->wait.expires || waiter->polls ? FEW_EXPIRIES : 0;
    const struct run_result *result = sandbox_run(&experiment->dry->sandbox, request);
    bool has_left = has_left_wait(guest, request, result, waiter->is_woken);
    /* The lock that it wants was given up, and another waiter was quicker. */
    bool lost_race =
        waiter->is_woken && guest_waits_again(guest, request, result) && result->wait_is_lock;
    waiter->latest = result->thread;
    waiter->latest_futex = result->wait_object;
    waiter->has_run = has_left || result->end != RUN_WAITS;
    /* A program that crashes takes down all that it owns, which ends any wait. */
    if (has_left && (thread->pool || result->end != RUN_CRASHED)) {
        waiters_note_effects(experiment, result, (struct release){.by = thread});
        if (result->end == RUN_RETURNED)
            finish_task(experiment, thread, request, result);
    }
    bool may_want_room = waiter->cause.queue && waiter->is_woken && waiter->by_loop;
    waiter->cause.for_room = may_want_room && has_refilled_queue(experiment, guest);
    return has_left || lost_race || waiter->cause.for_room;
}

static void try_waiter(struct experiment *experiment, struct waiter *waiter)
{
    if (waiter->is_woken && (waiter->path || waiter->own_listener >= 0)) {
        waiters_add_release(experiment, waiter, waiter->path || waiter->is_unread);
        return;
    }
    struct site_tally *tally = tally_of(experiment, waiter->thread);
    if (waiter->cause.queue && tally->released >= SAMPLES_PER_SITE &&
        tally->released == tally->resumed) {
        waiters_add_release(experiment, waiter, true);
        return;
    }
    struct run_request request;
    struct guest *guest =
        experiment->resumed++ < MOST_RESUMED ? guest_of(experiment->dry, waiter->thread) : NULL;
    if (!guest || !resume_request(experiment->dry, guest, &request)) {
        if (waiter->is_woken)
            waiters_add_release(experiment, waiter, false);
        return;
    }
    bool is_released = resume(experiment, waiter, guest, &request);
    if (waiter->cause.queue) {
        tally->resumed++;
        tally->released += is_released;
    }
    if (is_released)
        waiters_add_release(experiment, waiter, true);
}

static void try_pollers(struct experiment *experiment, struct release cause, bool was_refused)
{
    unsigned tried = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        if (!waiter->polls || waiter->has_run || waiter->is_woken || waiter->thread == cause.by ||
            (cause.by && tried++ >= SAMPLES_PER_SITE))
            continue;
        waiter->cause = cause.by ? (struct release){.by = cause.by} : cause;
        waiter->is_doubtful = was_refused;
        try_waiter(experiment, waiter);
    }
}

void waiters_follow_run(struct experiment *experiment, const struct run_result *result,
                        struct release cause)
{
    waiters_note_effects(experiment, result, cause);
    try_pollers(experiment, cause, result->was_refused);
    for (bool any = true; any;) {
        any = false;
        FOR_EACH(waiter, experiment->waiters, experiment->count) {
            if (!waiter->is_woken || waiter->has_run || (cause.by && waiter->cause.queue))
                continue;
            try_waiter(experiment, waiter);
            waiter->is_woken = false;
            any = true;
        }
    }
}

void waiters_extrapolate(struct experiment *experiment, struct release cause)
{
    size_t explained = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        if (waiter->has_run && waiter->is_explained && waiter->cause.queue == cause.queue) {
            tally_of(experiment, waiter->thread)->explained++;
            explained++;
        }
    }
    if (explained < MOST_RESUMED)
        return;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        if (waiter->is_explained || !tally_of(experiment, waiter->thread)->explained)
            continue;
        waiter->cause = cause;
        waiters_add_release(experiment, waiter, false);
    }
}

void waiters_reset(struct experiment *experiment)
{
    sandbox_reset(&experiment->dry->sandbox);
    experiment->resumed = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        waiter->has_run = waiter->is_woken = false;
        waiter->latest.tid = 0;
    }
}
