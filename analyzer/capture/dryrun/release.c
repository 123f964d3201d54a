#include "capture/dryrun/release.h"

#include "base/macros.h"
#include "capture/dryrun/waiters.h"
#include "capture/threads/syscalls.h"

enum {
    QUEUE_CPU_MS = 150,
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

/* Tasks at the head of the queue often block in turn, so those are abandoned. NULL if the helper
 * does not get to the queue. */
static const struct run_result *run_tasks(struct experiment *experiment, uint32_t trapped_takes)
{
    struct run_request request;
    if (!reach_queue(experiment, &request))
        return NULL;
    request.mode = DISPATCH_ABANDON;
    request.trapped_takes = trapped_takes;
    return sandbox_run(&experiment->dry->sandbox, &request);
}

/* If the tasks take too long, the rest are only dropped, which is enough to break their promises.
 */
static void run_queue(struct experiment *experiment)
{
    struct run_request request;
    struct release cause = {.queue = experiment->helper->thread->pool};
    const struct run_result *result = run_tasks(experiment, TRAPPED_TAKES);
    if (result && result->end == RUN_LOST)
        result = run_tasks(experiment, MOST_TASKS);
    if (!result)
        return;
    bool was_cut_short = result->end != RUN_WAITS || result->effect_count == MOST_EFFECTS;
    if (result->end == RUN_OVER_BUDGET) {
        waiters_note_effects(experiment, result, cause);
        if (worker_request(experiment->dry, experiment->helper, 2, DISPATCH_SKIP, MOST_TASKS,
                           &request))
            result = sandbox_run(&experiment->dry->sandbox, &request);
    }
    waiters_follow_run(experiment, result, cause);
    if (was_cut_short)
        waiters_extrapolate(experiment, cause);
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
                waiters_add_release(experiment, waiter, false);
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
        waiters_reset(experiment);
        request.most_expiries = TIMER_EXPIRIES;
        request.horizon_ns = TIMER_HORIZON_MS * INT64_C(1000000);
        const struct run_result *result = sandbox_run(&experiment->dry->sandbox, &request);
        if (result->was_refused || result->end == RUN_CRASHED)
            continue;
        experiment->found.may_grow |= result->started_thread;
        waiters_follow_run(experiment, result, (struct release){.by = thread});
    }
}

struct releases find_releases(struct dry_run *dry, struct pool *const *pools, size_t count)
{
    struct experiment experiment = {.dry = dry};
    waiters_list(&experiment);
    FOR_EACH(pool, pools, count)
        try_pool(&experiment, *pool);
    extend_to_lines(&experiment);
    waiters_find_pollers(&experiment);
    if (experiment.found.list)
        run_timers(&experiment);
    id_table_clear(&experiment.sites, NULL);
    return experiment.found;
}
