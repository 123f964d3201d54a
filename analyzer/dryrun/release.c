#include "dryrun/release.h"

#include "base/hash.h"
#include "base/macros.h"
#include "dryrun/resume.h"
#include "threads/syscalls.h"

#include <limits.h>
#include <utlist.h>

enum {
    MOST_TASKS = 1 << 17,
    QUEUE_CPU_MS = 150,
    /* Resuming a thread may mean stopping it. Once so many that wait in one place have all come out
     * the same, the rest are taken to. */
    SAMPLES_PER_SITE = 4,
    MOST_RESUMED = 64,
    /* Enough to get out of a retry loop, and through a few sleeps to the end of the task. */
    FEW_EXPIRIES = 8,
    /* A thread outside the pool that would end the waits this soon is waited for instead. */
    TIMER_HORIZON_MS = 10000,
    MOST_TIMERS = 16,
    TIMER_EXPIRIES = 2000,
};

struct waiter {
    struct thread *thread;
    uint64_t inode, path; /* of the pipe that it waits on, and the hash of what it opens; or 0 */
    int own_listener;     /* that its socket is connected to; or -1 */
    bool is_unread;       /* and nobody has read what it sent there */
    bool polls;           /* so it may get out though nothing wakes it */
    bool was_timed_out;   /* to see whether it does */
    bool is_explained;

    /* Since memory was last reset. */
    bool has_run;
    bool is_woken, is_doubtful, by_loop;
    struct release cause;
    struct guest_thread latest; /* if it has been resumed and waits again; else its tid is 0 */
    uint64_t latest_futex;
};

/* What became of the threads that wait in one place. */
struct site_tally {
    unsigned resumed, released;
    enum outlook outlook; /* of the last that was timed out */
    bool outlooks_differ;
};

struct experiment {
    struct dry_run *dry;
    struct waiter *waiters;
    size_t count, resumed;
    struct releases found;
    struct id_table sites;
    struct guest *helper; /* the worker that runs the queue; or NULL */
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

static bool is_blocked_worker(const struct thread *thread)
{
    return thread->dispatch && thread->activity == ACTIVITY_BLOCKED;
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

static void find_pollers(struct experiment *experiment)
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
            enum outlook outlook = guest ? wait_outlook(experiment->dry, guest) : OUTLOOK_UNKNOWN;
            tally->outlooks_differ |= tally->resumed > 1 && outlook != tally->outlook;
            tally->outlook = outlook;
        }
        waiter->polls = tally->outlook >= OUTLOOK_RETRIES;
        waiter->was_timed_out = true;
        experiment->found.outlooks[thread - look->snapshot->threads] = tally->outlook;
    }
    id_table_clear(&experiment->sites, NULL);
}

static void list_waiters(struct experiment *experiment)
{
    struct look_context *look = experiment->dry->look;
    size_t threads = look->snapshot->thread_count;
    experiment->waiters = ARENA_ARRAY(arena_of(experiment), struct waiter, threads);
    experiment->found.outlooks = ARENA_ARRAY(arena_of(experiment), enum outlook, threads);
    FOR_EACH(thread, look->snapshot->threads, threads)
        if (thread->wait.kind != WAIT_NONE && !thread->wait.need && !thread->managed &&
            !(thread->pool && thread->activity != ACTIVITY_BLOCKED))
            experiment->waiters[experiment->count++] = describe_waiter(look->target, thread);
    find_pollers(experiment);
}

static void add_release(struct experiment *experiment, struct waiter *waiter, bool is_proven)
{
    struct release *release = ARENA_NEW(arena_of(experiment), struct release);
    *release = waiter->cause;
    release->waiter = waiter->thread;
    release->is_proven = is_proven && !waiter->is_doubtful;
    waiter->is_explained = waiter->has_run = true;
    DL_APPEND(experiment->found.list, release);
}

static bool is_touched(const struct waiter *waiter, const struct effect *effect,
                       const struct descriptor *used)
{
    const struct wait *wait = &waiter->thread->wait;
    int fd = (int)effect->subject;
    switch (effect->kind) {
    case EFFECT_WOKE:
        return wait->object == effect->subject ||
               (waiter->latest.tid && waiter->latest_futex == effect->subject);
    case EFFECT_WROTE: /* one that polls several descriptors may have this among them */
        return wait->fd == fd || (waiter->inode && waiter->inode == used->inode) ||
               (wait->kind == WAIT_POLL && wait->fd < 0 && is_blocked_worker(waiter->thread));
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

static void note_effects(struct experiment *experiment, const struct run_result *result,
                         struct release cause)
{
    FOR_EACH(effect, result->effects, result->effect_count) {
        struct descriptor used = {.accepted_from = -1};
        if (effect->kind == EFFECT_WROTE || effect->kind == EFFECT_SERVED)
            target_describe_fd(experiment->dry->look->target, (int)effect->subject, &used);
        FOR_EACH(waiter, experiment->waiters, experiment->count) {
            if (waiter->has_run || waiter->is_woken || !is_touched(waiter, effect, &used))
                continue;
            waiter->is_woken = true;
            waiter->is_doubtful = effect->is_doubtful;
            waiter->by_loop = !effect->in_task;
            waiter->cause = cause_of(effect, waiter, cause);
        }
    }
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
    note_effects(experiment, sandbox_run(&experiment->dry->sandbox, request),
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
    if (has_left) {
        note_effects(experiment, result, (struct release){.by = thread});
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
        add_release(experiment, waiter, waiter->path || waiter->is_unread);
        return;
    }
    struct site_tally *tally = tally_of(experiment, waiter->thread);
    if (waiter->cause.queue && tally->released >= SAMPLES_PER_SITE &&
        tally->released == tally->resumed) {
        add_release(experiment, waiter, true);
        return;
    }
    struct run_request request;
    struct guest *guest =
        experiment->resumed++ < MOST_RESUMED ? guest_of(experiment->dry, waiter->thread) : NULL;
    if (!guest || !resume_request(experiment->dry, guest, &request)) {
        if (waiter->is_woken)
            add_release(experiment, waiter, false);
        return;
    }
    bool is_released = resume(experiment, waiter, guest, &request);
    if (waiter->cause.queue) {
        tally->resumed++;
        tally->released += is_released;
    }
    if (is_released)
        add_release(experiment, waiter, true);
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

/* Resumes whoever the run has woken, then whoever those wake, and so on. What is owed to a queue
 * is left until its tasks have run. */
static void follow_run(struct experiment *experiment, const struct run_result *result,
                       struct release cause)
{
    note_effects(experiment, result, cause);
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

static void reset(struct experiment *experiment)
{
    sandbox_reset(&experiment->dry->sandbox);
    experiment->resumed = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        waiter->has_run = waiter->is_woken = false;
        waiter->latest.tid = 0;
    }
}

/* Takes the helper as far as its first queued task. */
static bool reach_queue(struct experiment *experiment, struct run_request *request)
{
    struct thread *helper = experiment->helper->thread;
    const unsigned stacks[] = {1, STACK_IN_PLACE};
    FOR_EACH(stack, stacks, COUNT_OF(stacks)) {
        reset(experiment);
        if (!worker_request(experiment->dry, experiment->helper, *stack, DISPATCH_STOP, MOST_TASKS,
                            request))
            return false;
        const struct run_result *result = sandbox_run(&experiment->dry->sandbox, request);
        if (result->end == RUN_CRASHED)
            continue;
        FOR_EACH(waiter, experiment->waiters, experiment->count)
            waiter->has_run = *stack == STACK_IN_PLACE && waiter->thread == helper;
        request_continue(request, result);
        follow_run(experiment, result, (struct release){.queue = helper->pool, .by = helper});
        request->cpu_ms = QUEUE_CPU_MS;
        return true;
    }
    return false;
}

/* Tasks at the head of the queue often block in turn, so those are abandoned. If the tasks take too
 * long, the rest are only dropped, which is enough to break their promises. */
static void run_queue(struct experiment *experiment)
{
    struct run_request request;
    struct release cause = {.queue = experiment->helper->thread->pool};
    if (!reach_queue(experiment, &request))
        return;
    request.mode = DISPATCH_ABANDON;
    const struct run_result *result = sandbox_run(&experiment->dry->sandbox, &request);
    if (result->end == RUN_OVER_BUDGET) {
        note_effects(experiment, result, cause);
        if (worker_request(experiment->dry, experiment->helper, 2, DISPATCH_SKIP, MOST_TASKS,
                           &request))
            result = sandbox_run(&experiment->dry->sandbox, &request);
    }
    follow_run(experiment, result, cause);
}

/* A queued task may itself wait for one that it queues. So here tasks that block are kept, a copy
 * of the helper is added for each, and they go on in turn as they are woken. */
static void run_queue_with_spares(struct experiment *experiment)
{
    struct spare {
        struct run_request request;
        uint64_t futex; /* that it waits on; 0 if it is ready, or else has ended */
        bool is_ready;
    } *spares = ARENA_ARRAY(arena_of(experiment), struct spare, MOST_STACKS);
    struct release cause = {.queue = experiment->helper->thread->pool};
    if (!reach_queue(experiment, &spares->request))
        return;
    spares->is_ready = true;
    for (size_t count = 1, turns = 0; turns < (size_t)4 * MOST_STACKS; turns++) {
        struct spare *spare = spares;
        while (spare < spares + count && !spare->is_ready)
            spare++;
        if (spare == spares + count &&
            (count + 1 == MOST_STACKS ||
             !worker_request(experiment->dry, experiment->helper, ++count, DISPATCH_RUN, MOST_TASKS,
                             &spare->request)))
            break;
        bool is_new = !spare->is_ready;
        spare->request.mode = DISPATCH_RUN;
        const struct run_result *result = sandbox_run(&experiment->dry->sandbox, &spare->request);
        request_continue(&spare->request, result);
        spare->is_ready = false;
        FOR_EACH(other, spares, count)
            other->is_ready |= other != spare && other->futex && run_woke(result, other->futex);
        spare->futex = result->end == RUN_WAITS ? result->wait_object : 0;
        note_effects(experiment, result, cause);
        if (is_new && !result->takes && !result->effect_count)
            break;
    }
    follow_run(experiment, ARENA_NEW(arena_of(experiment), struct run_result), cause);
}

static bool needs_explaining(const struct waiter *waiter, const struct pool *pool)
{
    return waiter->thread->pool == pool && !waiter->is_explained &&
           (waiter->polls || !waiter->thread->wait.expires);
}

static size_t count_unexplained(const struct experiment *experiment, const struct pool *pool)
{
    size_t count = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count)
        count += needs_explaining(waiter, pool);
    return count;
}

static void run_queue_by(struct experiment *experiment, struct thread *worker)
{
    struct guest *helper = guest_of(experiment->dry, worker);
    if (helper) {
        experiment->helper = helper;
        run_queue(experiment);
    }
}

/* A worker may have tasks that only it can take, and is a poor witness of a run that it made
 * itself. So others try too, for as long as that explains more. */
static void try_pool(struct experiment *experiment, struct pool *pool)
{
    size_t before = count_unexplained(experiment, pool), helpers = 1;
    experiment->helper = NULL;
    run_queue_by(experiment, pool->workers);
    for (size_t i = experiment->count; i-- && helpers < MOST_RESUMED;) {
        size_t left = count_unexplained(experiment, pool);
        struct waiter *waiter = &experiment->waiters[i];
        if (!left || (left == before && helpers > 1))
            break;
        bool is_last = waiter->thread == pool->workers->prev && helpers == 1;
        if (waiter->thread != pool->workers && (is_last || needs_explaining(waiter, pool))) {
            before = left;
            helpers++;
            run_queue_by(experiment, waiter->thread);
        }
    }
    if (experiment->helper && count_unexplained(experiment, pool))
        run_queue_with_spares(experiment);
}

/* A lock may wake only the first in its line. The others, at the same place, want the same lock. */
static void extend_to_lines(struct experiment *experiment)
{
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        const struct thread *thread = waiter->thread;
        for (struct release *release = experiment->found.list;
             release && !waiter->is_explained && is_blocked_worker(thread);
             release = release->next) {
            if (release->by && release->waiter->wait_site == thread->wait_site &&
                release->by->wait_site != thread->wait_site) {
                waiter->cause = (struct release){.by = release->by};
                add_release(experiment, waiter, false);
            }
        }
    }
}

/* A thread that sleeps outside the pools may be about to end the waits, or to add a worker. */
static void run_timers(struct experiment *experiment)
{
    struct snapshot *snapshot = experiment->dry->look->snapshot;
    size_t tried = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (!thread->wait.expires || thread->managed || is_blocked_worker(thread) ||
            syscall_timeout_ms(experiment->dry->look->target, thread) > TIMER_HORIZON_MS ||
            tried++ >= MOST_TIMERS)
            continue;
        struct run_request request;
        struct guest *timer = guest_of(experiment->dry, thread);
        if (!timer || !guest_in_wait(experiment->dry, timer, &request))
            continue;
        reset(experiment);
        request.most_expiries = TIMER_EXPIRIES;
        request.horizon_ns = TIMER_HORIZON_MS * INT64_C(1000000);
        const struct run_result *result = sandbox_run(&experiment->dry->sandbox, &request);
        if (result->was_refused || result->end == RUN_CRASHED)
            continue;
        experiment->found.may_grow |= result->started_thread;
        follow_run(experiment, result, (struct release){.by = thread});
    }
}

struct releases find_releases(struct dry_run *dry, struct pool *const *pools, size_t count)
{
    struct experiment experiment = {.dry = dry};
    list_waiters(&experiment);
    FOR_EACH(pool, pools, count)
        try_pool(&experiment, *pool);
    extend_to_lines(&experiment);
    find_pollers(&experiment);
    if (experiment.found.list)
        run_timers(&experiment);
    id_table_clear(&experiment.sites, NULL);
    return experiment.found;
}
