#include "capture/dryrun/waiters.h"

#include "base/hash.h"
#include "base/macros.h"

#include <utlist.h>

/* Beyond MOST_RESUMED, so many that wait in one place must come out the same to speak for the rest.
 */
enum { SAMPLES_PER_SITE = 4 };

/* What became of the threads of one pool that wait in one place. */
struct site_tally {
    unsigned resumed, released, explained;
    enum wait_outlook outlook; /* of the last that was timed out */
    bool outlooks_differ, any_stayed, is_restless;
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

/* A wait that has only just begun is not worth a run, unless a task would end it. */
static bool may_be_poller(const struct look_context *look, const struct tried_waiter *waiter)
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

/* A thread on a shared condition variable is woken all the time, and takes a new ticket each time.
 * The copy has its ticket from one moment and the variable from another. So if it is one that
 * checks its condition again, it is resumed from outside libc's wait. */
static void find_restless(struct experiment *experiment)
{
    struct dry_run *dry = experiment->dry;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        struct thread *thread = waiter->thread;
        if (!is_blocked_worker(thread) || !thread->wait.object || thread->wait.expires ||
            thread->still_ms)
            continue;
        struct site_tally *tally = tally_of(experiment, thread);
        struct guest *guest = tally->resumed++ ? NULL : guest_of(dry, thread);
        if (guest) {
            struct run_request request = resume_request_past_libc(dry, guest);
            sandbox_reset(&dry->sandbox);
            tally->is_restless =
                guest_waits_again(guest, &request, sandbox_run(&dry->sandbox, &request));
        }
        waiter->is_restless = tally->is_restless;
    }
}

static bool request_for(struct dry_run *dry, const struct tried_waiter *waiter, struct guest *guest,
                        struct run_request *request)
{
    if (guest && waiter->is_restless)
        *request = resume_request_past_libc(dry, guest);
    return guest && (waiter->is_restless || resume_request(dry, guest, request));
}

static void note_futexes(struct experiment *experiment)
{
    struct id_table first_waiters = {0}; /* by futex */
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        uint64_t futex = waiter->thread->wait.object;
        if (!futex)
            continue;
        copier_expect(&experiment->dry->sandbox.copier, futex);
        struct tried_waiter **first =
            ID_TABLE_GET(&first_waiters, futex_object(futex), struct tried_waiter *);
        *first = *first ?: waiter;
        (*first)->is_alone = *first == waiter;
    }
    id_table_clear(&first_waiters, NULL);
}

void waiters_list(struct experiment *experiment)
{
    struct look_context *look = experiment->dry->look;
    size_t threads = look->snapshot->thread_count;
    experiment->waiters = ARENA_ARRAY(arena_of(experiment), struct tried_waiter, threads);
    experiment->found.outlooks = ARENA_ARRAY(arena_of(experiment), enum wait_outlook, threads);
    FOR_EACH(thread, look->snapshot->threads, threads)
        if (thread->wait.kind != WAIT_NONE && !thread->wait.need && !thread->managed &&
            !(thread->pool && thread->activity != ACTIVITY_BLOCKED))
            experiment->waiters[experiment->count++] =
                (struct tried_waiter){thread, .waited = waited_on_by(look->target, thread)};
    note_futexes(experiment);
    find_restless(experiment);
    waiters_find_pollers(experiment);
}

void waiters_add_release(struct experiment *experiment, struct tried_waiter *waiter, bool is_proven)
{
    struct release *release = ARENA_NEW(arena_of(experiment), struct release);
    *release = waiter->cause;
    release->waiter = waiter->thread;
    release->is_proven = is_proven && !waiter->is_doubtful;
    waiter->is_explained = waiter->has_run = true;
    DL_APPEND(experiment->found.list, release);
}

/* On its way to its first task, the helper both ends its own task and takes from the queue. */
static struct release cause_of(const struct effect *effect, const struct tried_waiter *waiter,
                               struct release run)
{
    if (!run.queue || !run.by)
        return run;
    bool by_ending = effect->kind == EFFECT_WOKE && waiter->thread != run.by;
    return by_ending ? (struct release){.by = run.by} : (struct release){.queue = run.queue};
}

static void wake(struct tried_waiter *waiter, enum touch touch, const struct effect *effect,
                 struct release cause)
{
    if (waiter->has_run || waiter->touch >= touch)
        return;
    waiter->touch = touch;
    waiter->is_doubtful =
        effect->is_doubtful || (effect->kind != EFFECT_SERVED && waiter->waited.hears_outside);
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
            wake(waiter, touch_of(waiter->thread, &waiter->waited, effect, &used), effect, cause);
    }
    if (!id_table_count(&first_wakes))
        return;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        const struct effect *effect = id_table_find(&first_wakes, waiter->thread->wait.object);
        if (!effect && waiter->latest.tid)
            effect = id_table_find(&first_wakes, waiter->latest_futex);
        if (!effect && waiter->is_restless) /* by now it may be on the variable's other futex */
            effect = id_table_find(&first_wakes, waiter->thread->wait.object ^ sizeof(uint32_t));
        if (effect)
            wake(waiter, TOUCH_WAKES, effect, cause);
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

static const struct run_result *run_waiter(struct experiment *experiment,
                                           const struct tried_waiter *waiter,
                                           struct run_request *request)
{
    request->spurious_wake = !waiter->is_restless;
    request->most_expiries = !waiter->thread->wait.expires || waiter->polls ? FEW_EXPIRIES : 0;
    return sandbox_run(&experiment->dry->sandbox, request);
}

static enum departure resume(struct experiment *experiment, struct tried_waiter *waiter,
                             struct guest *guest, struct run_request *request)
{
    struct thread *thread = waiter->thread;
    if (waiter->latest.tid && !waiter->is_restless)
        request->thread = waiter->latest;
    const struct run_result *result = run_waiter(experiment, waiter, request);
    enum departure departure = departure_of(guest, request, result);
    bool is_woken = waiter->touch == TOUCH_WAKES;
    if (departure == DEPARTURE_STRAYS)
        departure = is_woken ? DEPARTURE_LEAVES : DEPARTURE_UNKNOWN;
    /* The lock or the room that it wants was given up, and another waiter was quicker. */
    bool lost_race = is_woken && departure == DEPARTURE_STAYS &&
                     (result->wait_is_lock || thread->wait.kind == WAIT_WRITE);
    waiter->latest = result->thread;
    waiter->latest_futex = result->wait_object;
    waiter->has_run = departure == DEPARTURE_LEAVES || result->end != RUN_WAITS;
    waiter->is_doubtful |= result->end == RUN_CRASHED;
    /* A program that crashes takes down all that it owns, which ends any wait. */
    if (departure == DEPARTURE_LEAVES && (thread->pool || result->end != RUN_CRASHED)) {
        waiters_note_effects(experiment, result, (struct release){.by = thread});
        if (result->end == RUN_RETURNED)
            finish_task(experiment, thread, request, result);
    }
    bool may_want_room = waiter->cause.queue && is_woken && waiter->by_loop;
    waiter->cause.for_room = may_want_room && has_refilled_queue(experiment, guest);
    return lost_race || waiter->cause.for_room ? DEPARTURE_LEAVES : departure;
}

static void try_waiter(struct experiment *experiment, struct tried_waiter *waiter)
{
    const struct waited_on *waited = &waiter->waited;
    bool is_woken = waiter->touch == TOUCH_WAKES;
    /* The sandbox has no files and no network to resume these on. Any process may open a FIFO. */
    if (is_woken && (waited->opening || waited->own_listener >= 0)) {
        waiters_add_release(experiment, waiter, waited->is_unread);
        return;
    }
    struct site_tally *tally = tally_of(experiment, waiter->thread);
    bool is_sample = experiment->resumed < MOST_RESUMED || tally->resumed < SAMPLES_PER_SITE;
    if (!is_sample && tally->released == tally->resumed) {
        waiters_add_release(experiment, waiter, is_woken && waiter->is_alone);
        return;
    }
    struct run_request request;
    bool may_try = is_sample && experiment->resumed++ < (size_t)2 * MOST_RESUMED;
    struct guest *guest = may_try ? guest_of(experiment->dry, waiter->thread) : NULL;
    if (!request_for(experiment->dry, waiter, guest, &request)) {
        if (is_woken && !tally->any_stayed)
            waiters_add_release(experiment, waiter, false);
        else
            experiment_doubt(experiment, "a waiting thread could not be resumed");
        return;
    }
    enum departure departure = resume(experiment, waiter, guest, &request);
    if (departure == DEPARTURE_UNKNOWN)
        experiment_doubt(experiment, "a waiting thread could not be followed out of its wait");
    /* One that the helper stirs on its way to the queue may yet be released by a task. */
    if (waiter->cause.queue || departure == DEPARTURE_LEAVES) {
        tally->resumed++;
        tally->released += departure == DEPARTURE_LEAVES;
        tally->any_stayed |= departure == DEPARTURE_STAYS;
    }
    if (departure == DEPARTURE_LEAVES) {
        waiter->was_resumed = true;
        waiters_add_release(experiment, waiter, true);
    }
}

static void try_pollers(struct experiment *experiment, struct release cause, bool was_refused)
{
    unsigned tried = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        if (!waiter->polls || waiter->has_run || waiter->touch || waiter->thread == cause.by ||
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
            if (!waiter->touch || waiter->has_run || (cause.by && waiter->cause.queue))
                continue;
            try_waiter(experiment, waiter);
            waiter->touch = TOUCH_NONE;
            any = true;
        }
    }
}

void waiters_extrapolate(struct experiment *experiment, struct release cause)
{
    FOR_EACH(waiter, experiment->waiters, experiment->count)
        tally_of(experiment, waiter->thread)->explained +=
            waiter->has_run && waiter->is_explained && waiter->cause.queue == cause.queue;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        const struct site_tally *tally = tally_of(experiment, waiter->thread);
        if (!waiter->is_explained && tally->explained >= MOST_RESUMED && !tally->any_stayed) {
            waiter->cause = cause;
            waiters_add_release(experiment, waiter, false);
        }
    }
}

/* A thread may leave a futex whenever it is woken, and the kernel would have woken it. But if it
 * leaves any other wait unasked, the sandbox has given it an answer that the kernel does not. */
static void withdraw_releases(struct experiment *experiment, const struct tried_waiter *waiter,
                              bool may_be_inferred)
{
    struct release *release, *next;
    DL_FOREACH_SAFE(experiment->found.list, release, next) {
        if (release->waiter != waiter->thread)
            continue;
        release->is_proven = false;
        if (!may_be_inferred)
            DL_DELETE(experiment->found.list, release);
    }
}

void waiters_confirm(struct experiment *experiment)
{
    bool is_as_copied = false;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        struct run_request request;
        struct guest *guest =
            waiter->was_resumed ? guest_of(experiment->dry, waiter->thread) : NULL;
        if (!request_for(experiment->dry, waiter, guest, &request))
            continue;
        if (!is_as_copied)
            sandbox_reset(&experiment->dry->sandbox);
        enum departure departure =
            departure_of(guest, &request, run_waiter(experiment, waiter, &request));
        is_as_copied = departure == DEPARTURE_STAYS;
        if (!is_as_copied)
            withdraw_releases(experiment, waiter,
                              departure == DEPARTURE_UNKNOWN ||
                                  (waiter->thread->wait.object && !waiter->polls));
    }
}

void waiters_reset(struct experiment *experiment)
{
    sandbox_reset(&experiment->dry->sandbox);
    experiment->resumed = 0;
    FOR_EACH(waiter, experiment->waiters, experiment->count) {
        waiter->has_run = false;
        waiter->touch = TOUCH_NONE;
        waiter->latest.tid = 0;
    }
}
