#include "capture/dryrun/release.h"

#include "base/macros.h"
#include "capture/dryrun/waiters.h"
#include "capture/threads/syscalls.h"

enum {
    QUEUE_CPU_MS = 150,
    LONG_QUEUE_CPU_MS = 1000,
    /* A lock that is held half of the time is then free in all but one look of 250. */
    MOST_COPIES = 8,
    /* A thread outside the pool that would end the waits this soon is waited for instead. */
    TIMER_HORIZON_MS = 10000,
    MOST_TIMERS = 16,
    TIMER_EXPIRIES = 2000,
};

/* Takes the helper as far as its first queued task. */
static bool reach_queue(struct experiment *experiment, struct run_request *request)
{
    struct thread *helper = experiment->helper->thread;
    const unsigned stacks[] = {1, STACK_IN_PLACE};
    FOR_EACH(stack, stacks, COUNT_OF(stacks)) {
        waiters_reset(experiment);
        if (!worker_request(experiment->dry, experiment->helper, *stack, DISPATCH_STOP, MOST_TASKS,
                            request))
            return false;
        const struct run_result *result = sandbox_run(&experiment->dry->sandbox, request);
        if (result->end == RUN_CRASHED)
            continue;
        FOR_EACH(waiter, experiment->waiters, experiment->count)
            waiter->has_run = *stack == STACK_IN_PLACE && waiter->thread == helper;
        request_continue(request, result);
        waiters_follow_run(experiment, result,
                           (struct release){.queue = helper->pool, .by = helper});
        request->cpu_ms = QUEUE_CPU_MS;
        return true;
    }
    return false;
}

/* Tasks at the head of the queue often block in turn, so those are abandoned. Where that takes too
 * long, the next way is tried. */
enum queue_way {
    WAY_QUICKLY,   /* with no trap for each task, once many in a row have returned */
    WAY_SPARINGLY, /* dropping those of a function whose tasks wake nobody; that breaks promises */
    WAY_ALL,
    WAYS
};

/* NULL if the helper does not get to the queue. */
static const struct run_result *run_tasks(struct experiment *experiment, enum queue_way way)
{
    struct dry_run *dry = experiment->dry;
    struct run_request request;
    if (!reach_queue(experiment, &request))
        return NULL;
    request.mode = DISPATCH_ABANDON;
    request.skips_fruitless = way == WAY_SPARINGLY;
    request.trapped_takes = way == WAY_QUICKLY ? TRAPPED_TAKES : MOST_TASKS;
    /* A third of the look's time is kept back, for the waiters. */
    int64_t left_ms = MAX(dry->look->budget_us - dry->sandbox.spent_us, 0) / 1000;
    request.cpu_ms = MIN(left_ms * 2 / 3, way == WAY_QUICKLY ? QUEUE_CPU_MS : LONG_QUEUE_CPU_MS);
    const struct run_result *result = sandbox_run(&dry->sandbox, &request);
    bool fills_memory = result->cpu_ms <= request.cpu_ms;
    bool had_most_time = way == WAY_ALL && request.cpu_ms == LONG_QUEUE_CPU_MS;
    experiment->found.is_too_long |=
        result->end == RUN_OVER_BUDGET && !result->is_cut_short && (fills_memory || had_most_time);
    return result;
}

static bool may_go_on(const struct experiment *experiment)
{
    return !experiment->found.is_too_long && dry_run_has_budget(experiment->dry);
}

static bool meets_lock(const struct run_result *result)
{
    return result && result->end == RUN_WAITS && result->wait_is_lock;
}

/* A lock that was held as memory was copied stays held in that copy. So another is made. */
static const struct run_result *run_tasks_unlocked(struct experiment *experiment,
                                                   enum queue_way way)
{
    struct sandbox *sandbox = &experiment->dry->sandbox;
    const struct run_result *result = run_tasks(experiment, way);
    while (meets_lock(result) && !result->takes && !sandbox->was_cut_short &&
           ++experiment->copies < MOST_COPIES) {
        sandbox_renew(sandbox);
        result = run_tasks(experiment, way);
    }
    return result;
}

/* NULL if the run got to the end of the queue. */
static const char *why_unfinished(const struct run_result *result, const struct pool *pool)
{
    if (result->end == RUN_OVER_BUDGET || result->end == RUN_LOST ||
        result->effect_count == MOST_EFFECTS)
        return "the queued tasks took too long to run";
    if (result->takes >= pool->queued || (result->end == RUN_WAITS && !meets_lock(result)))
        return NULL;
    return meets_lock(result) ? "the queue's lock was held" : "the queued tasks could not be run";
}

static bool needs_explaining(const struct tried_waiter *waiter, const struct pool *pool)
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

/* Returns why some wait that the queue would end may have been passed over, or NULL. */
static const char *run_queue(struct experiment *experiment, struct thread *worker)
{
    struct release cause = {.queue = worker->pool};
    struct guest *helper = guest_of(experiment->dry, worker);
    const char *doubt = "the queued tasks could not be run";
    experiment->helper = helper ?: experiment->helper;
    for (enum queue_way way = 0; helper && way < WAYS; way++) {
        const struct run_result *result = run_tasks_unlocked(experiment, way);
        if (!result)
            break;
        bool needs_another =
            result->end == RUN_OVER_BUDGET || result->end == RUN_LOST || way == WAY_SPARINGLY;
        if (way != WAY_SPARINGLY)
            doubt = why_unfinished(result, cause.queue);
        waiters_follow_run(experiment, result, cause);
        if (doubt)
            waiters_extrapolate(experiment, cause);
        if (!needs_another || !count_unexplained(experiment, cause.queue) || !may_go_on(experiment))
            break;
    }
    return doubt;
}

/* A queued task may itself wait for one that it queues. So here tasks that block are kept, a copy
 * of the helper is added for each, and they go on in turn as they are woken. */
static void run_queue_with_spares(struct experiment *experiment)
{
    struct arena *arena = &experiment->dry->look->snapshot->arena;
    struct spare {
        struct run_request request;
        uint64_t futex; /* that it waits on; 0 if it is ready, or else has ended */
        bool is_ready;
    } *spares = ARENA_ARRAY(arena, struct spare, MOST_STACKS);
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
        waiters_note_effects(experiment, result, cause);
        if (is_new && !result->takes && !result->effect_count)
            break;
    }
    waiters_follow_run(experiment, ARENA_NEW(arena, struct run_result), cause);
}

/* A worker may have tasks that only it can take, and is a poor witness of a run that it made
 * itself. So others try too, for as long as that explains more. */
static void try_pool(struct experiment *experiment, struct pool *pool)
{
    size_t before = count_unexplained(experiment, pool), helpers = 1;
    experiment->helper = NULL;
    const char *doubt = run_queue(experiment, pool->workers);
    for (size_t i = experiment->count; i-- && helpers < MOST_RESUMED;) {
        size_t left = count_unexplained(experiment, pool);
        struct tried_waiter *waiter = &experiment->waiters[i];
        if (!left || (left == before && helpers > 1) || (doubt && !may_go_on(experiment)))
            break;
        bool is_last = waiter->thread == pool->workers->prev && helpers == 1;
        if (waiter->thread != pool->workers && (is_last || needs_explaining(waiter, pool))) {
            before = left;
            helpers++;
            if (!run_queue(experiment, waiter->thread))
                doubt = NULL;
        }
    }
    if (experiment->helper && may_go_on(experiment) && count_unexplained(experiment, pool))
        run_queue_with_spares(experiment);
    if (count_unexplained(experiment, pool))
        experiment_doubt(experiment, doubt);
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
                waiters_add_release(experiment, waiter, false);
            }
        }
    }
}

/* A thread that a timer starts is a new worker unless it is seen to end, or to wait, before it has
 * taken a task. What it does meanwhile is the timer's doing. False if the run showed neither. */
static bool run_new_thread(struct experiment *experiment, struct thread *timer,
                           struct run_request *request)
{
    const struct dispatch *dispatch =
        experiment->helper ? dispatch_at(experiment->dry, experiment->helper->thread->dispatch)
                           : NULL;
    if (dispatch)
        request_set_dispatch(request, dispatch, DISPATCH_STOP, 0);
    const struct run_result *result = sandbox_run(&experiment->dry->sandbox, request);
    bool stays_away =
        result->end == RUN_EXITED || (result->end == RUN_WAITS && !meets_lock(result));
    experiment->found.may_grow |= !stays_away || !dispatch;
    bool is_known = stays_away || result->end == RUN_STOPPED_AT_TASK;
    waiters_follow_run(experiment, result, (struct release){.by = timer});
    return is_known;
}

/* False if it cannot be told what the thread will do when its sleep ends. */
static bool run_timer(struct experiment *experiment, struct thread *thread)
{
    struct run_request request;
    struct guest *timer = guest_of(experiment->dry, thread);
    if (!timer || !guest_in_wait(experiment->dry, timer, &request))
        return false;
    waiters_reset(experiment);
    request.most_expiries = TIMER_EXPIRIES;
    request.horizon_ns = TIMER_HORIZON_MS * INT64_C(1000000);
    const struct run_result *result = sandbox_run(&experiment->dry->sandbox, &request);
    /* One that starts a thread at each turn fills the sandbox with stacks, and gets fewer turns. */
    if (result->end == RUN_OVER_BUDGET && result->new_thread.tid) {
        sandbox_renew(&experiment->dry->sandbox);
        request.most_expiries = 2 * FEW_EXPIRIES;
        result = sandbox_run(&experiment->dry->sandbox, &request);
    }
    if (result->end == RUN_CRASHED || result->is_cut_short)
        return !result->is_cut_short;
    if (result->was_refused) { /* what it does about an error is not what it will do */
        FOR_EACH(waiter, experiment->waiters, experiment->count)
            if (waiter->is_explained && run_woke(result, waiter->thread->wait.object))
                return false;
        return true;
    }
    request_continue(&request, result);
    request.thread = result->new_thread;
    waiters_follow_run(experiment, result, (struct release){.by = thread});
    return !request.thread.tid || run_new_thread(experiment, thread, &request);
}

/* Threads that come and go hold libc's locks and change its lists while memory is copied. */
static bool run_timer_on_sound_copy(struct experiment *experiment, struct thread *thread)
{
    bool may_grow = experiment->found.may_grow;
    while (!run_timer(experiment, thread)) {
        if (++experiment->copies >= MOST_COPIES || !dry_run_has_budget(experiment->dry))
            return false;
        experiment->found.may_grow = may_grow;
        sandbox_renew(&experiment->dry->sandbox);
    }
    return true;
}

/* A thread that sleeps outside the pools may be about to end the waits, or to add a worker. While
 * one cannot be run, nothing is proven. */
static void run_timers(struct experiment *experiment)
{
    struct look_context *look = experiment->dry->look;
    struct id_table idle_sites = {0}; /* one idle worker speaks for its siblings */
    size_t tried = 0;
    bool all_ran = true;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (!thread->wait.expires || thread->managed || is_blocked_worker(thread) ||
            syscall_timeout_ms(look->target, thread) > TIMER_HORIZON_MS ||
            (thread->pool &&
             (*ID_TABLE_GET(&idle_sites, thread->pool->id ^ thread->wait_site, unsigned))++))
            continue;
        all_ran &= tried++ < MOST_TIMERS && run_timer_on_sound_copy(experiment, thread);
    }
    id_table_clear(&idle_sites, NULL);
    for (struct release *release = experiment->found.list; release; release = release->next)
        release->is_proven &= all_ran;
}

struct releases find_releases(struct dry_run *dry, struct pool *const *pools, size_t count)
{
    struct experiment experiment = {.dry = dry};
    waiters_list(&experiment);
    FOR_EACH(pool, pools, count)
        try_pool(&experiment, *pool);
    extend_to_lines(&experiment);
    waiters_find_pollers(&experiment);
    waiters_confirm(&experiment);
    if (experiment.found.list)
        run_timers(&experiment);
    id_table_clear(&experiment.sites, NULL);
    return experiment.found;
}
