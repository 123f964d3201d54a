/* Stalls, and what must not hide or fake one, judged over time. */
#include "base/macros.h"
#include "made_up_looks.h"
#include "replay.h"
#include "support/harness.h"

#include <utlist.h>

static struct replay replay;

static void set_up(void)
{
    replay_init(&replay);
}

static void tear_down(void)
{
    replay_deinit(&replay);
}

TestSuite(watch, .init = set_up, .fini = tear_down);

static struct pool *add_blocked_pool(struct snapshot *snapshot, int workers, int64_t backlog)
{
    struct pool *pool = snapshot_add_pool(snapshot, snapshot->pool_count + 1, "pool");
    while (pool->worker_count < workers)
        pool_add_worker(pool, add_thread(snapshot, WAIT_READ, 1), ACTIVITY_BLOCKED);
    pool->queued = backlog;
    return pool;
}

Test(watch, a_timer_that_runs_on_each_new_worker_does_not_hide_a_stall)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        int ticks = (int)(at_ms / 1000);
        struct pool *pool = add_blocked_pool(&snapshot, 4 + ticks, 100 - ticks);
        pool->can_grow = true;
        pool->progress = pool->tasks_started = 1 + ticks;
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert_eq(replay.last->cause, CAUSE_GROWTH);
}

Test(watch, nor_does_a_queue_that_is_empty_for_an_instant)
{
    FOR_EACH_LOOK(snapshot, at_ms)
        add_blocked_pool(&snapshot, 4, at_ms % 1000 ? 3 : 0);
    cr_assert_str_eq(replay.story, "starvation");
}

Test(watch, a_worker_that_one_look_misses_or_imagines_is_no_growth)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct pool *pool = add_blocked_pool(&snapshot, at_ms == 1000 ? 3 : 4, 3);
        if (at_ms == 1400)
            pool_add_worker(pool, add_thread(&snapshot, WAIT_NONE, 1), ACTIVITY_RUNNING);
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert_eq(replay.last->cause, CAUSE_BLOCKED);
}

Test(watch, nor_a_look_that_misses_the_pool)
{
    FOR_EACH_LOOK(snapshot, at_ms)
        if (at_ms % 1000)
            add_blocked_pool(&snapshot, 4, 3);
    cr_assert_str_eq(replay.story, "starvation");
}

static void wait_for_an_owner_that_runs(int percent)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct pool *pool = add_blocked_pool(&snapshot, 4, 3);
        struct thread *owner = add_thread(&snapshot, WAIT_NONE, 1);
        owner->computes = true;
        owner->kernel.cpu_ns = 100 * at_ms;
        owner->kernel.run_ns = percent * at_ms;
        for (struct thread *worker = pool->workers; worker; worker = worker->next)
            worker->wait = (struct wait){WAIT_LOCK, .need = need_thread(&snapshot, owner, NULL)};
    }
}

Test(watch, a_lock_whose_owner_computes_for_long_starves_a_pool)
{
    wait_for_an_owner_that_runs(100);
    cr_assert_str_eq(replay.story, "starvation");
}

Test(watch, but_not_if_the_owner_is_short_of_cpu)
{
    wait_for_an_owner_that_runs(10);
    cr_assert_str_eq(replay.story, "");
}

Test(watch, workers_that_are_caught_just_after_a_broadcast_settle_nothing)
{
    struct snapshot snapshot;
    add_blocked_pool(new_snapshot(&snapshot), 4, 3);
    replay_look(&replay, &snapshot, 0);
    for (uint64_t progress = 0; progress < 2; progress++) {
        struct pool *pool = add_blocked_pool(new_snapshot(&snapshot), 4, 0);
        for (struct thread *worker = pool->workers; worker; worker = worker->next) {
            worker->activity = ACTIVITY_RUNNING;
            worker->progress = progress;
        }
        replay_look(&replay, &snapshot, LOOK_MS * (1 + (int64_t)progress));
        cr_assert_eq(replay.is_undecided, !progress);
    }
}

Test(watch, a_lock_cycle_holds_through_looks_that_do_not_follow_waits)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct thread *one = add_thread(&snapshot, WAIT_LOCK, 1);
        struct thread *other = add_thread(&snapshot, WAIT_LOCK, 1);
        one->still_ms = other->still_ms = at_ms;
        if (at_ms == LOOK_MS) {
            one->wait.need = need_thread(&snapshot, other, NULL);
            other->wait.need = need_thread(&snapshot, one, NULL);
        }
    }
    cr_assert_str_eq(replay.story, "deadlock");
}

static struct waiting_clients unanswered_since_start(int64_t at_ms)
{
    return (struct waiting_clients){.unanswered = 50, .longest_unanswered_ms = at_ms};
}

Test(watch, long_polls_are_no_finding)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_clients(&snapshot, unanswered_since_start(at_ms));
        add_blocked_pool(&snapshot, 1, 0);
        add_blocked_pool(&snapshot, 4, QUEUE_UNKNOWN)->workers->activity = ACTIVITY_IDLE;
    }
    cr_assert_str_eq(replay.story, "");
}

Test(watch, unread_clients_are_not_laid_on_housekeeping_threads)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_clients(&snapshot, (struct waiting_clients){.unread = 5, .longest_unread_ms = at_ms});
        add_blocked_pool(&snapshot, 2, QUEUE_UNKNOWN)->tentative = true;
        add_blocked_pool(&snapshot, 2, QUEUE_UNKNOWN);
        add_blocked_pool(&snapshot, 8, QUEUE_UNKNOWN);
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert_eq(replay.last->parties->workers, 8);
}

Test(watch, one_blocked_event_loop_with_unread_clients_starves_beside_idle_ones)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_clients(&snapshot, (struct waiting_clients){.unread = 5, .longest_unread_ms = at_ms});
        for (int i = 0; i < 4; i++) {
            struct pool *loop = add_blocked_pool(&snapshot, 1, 0);
            loop->is_event_loop = true;
            loop->workers->activity = i == 2 ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
        }
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert(replay.last->parties->waiters->tids[0] == 3 && replay.last->parties->queued == 5);
}

Test(watch, a_resource_that_has_leaked_starves_those_that_wait_for_it)
{
    static const struct frame frame = {.function = "borrow"};
    static const struct stack stack = {&frame, 1};
    FOR_EACH_LOOK(snapshot, at_ms) {
        struct resource resource = {.id = 100, .size = 4, .all_holders_known = true};
        snapshot.resources =
            memcpy(ARENA_NEW(&snapshot.arena, struct resource), &resource, sizeof resource);
        struct thread *waiter = add_thread(&snapshot, WAIT_SEMAPHORE, 1 + at_ms / 3000);
        waiter->wait.resource = snapshot.resources;
        waiter->wait.expires = true;
        waiter->still_ms = at_ms % 3000 + 1000;
        waiter->stack = &stack;
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert_str_eq(replay.last->parties->next->waiters->stack->frames->function, "borrow");
}

/* Two hold one each for a second, and more threads come to wait than that serves. */
static void add_busy_resource(struct snapshot *snapshot, int64_t at_ms, int waiters)
{
    struct resource *resource = ARENA_NEW(&snapshot->arena, struct resource);
    *resource = (struct resource){.id = 100, .holder_count = 2, .all_holders_known = true};
    resource->holders = ARENA_ARRAY(&snapshot->arena, struct thread *, resource->holder_count);
    DL_APPEND(snapshot->resources, resource);
    struct pool *pool = snapshot_add_pool(snapshot, 1, "pool");
    FOR_EACH(holder, resource->holders, resource->holder_count) {
        *holder = add_thread(snapshot, WAIT_READ, 1 + at_ms / 1000);
        pool_add_worker(pool, *holder, ACTIVITY_BLOCKED);
    }
    while (waiters--) {
        struct thread *waiter = add_thread(snapshot, WAIT_SEMAPHORE, 1);
        waiter->wait.resource = resource;
        pool_add_worker(pool, waiter, ACTIVITY_BLOCKED);
    }
    pool->progress = pool->tasks_started = 2 * (1 + at_ms / 1000);
}

Test(watch, a_saturated_resource_and_the_pool_that_it_fills_are_one_episode)
{
    enum { ROOM = 24 };
    FOR_EACH_LOOK(snapshot, at_ms) {
        int backlog = (int)(at_ms / LOOK_MS);
        add_busy_resource(&snapshot, at_ms, MIN(backlog, ROOM));
        snapshot.pools->queued = MAX(backlog - ROOM, 0);
    }
    cr_assert_str_eq(replay.story, "saturation");
    cr_assert(replay.last->parties->is_resource);
}

Test(watch, a_batch_that_drains_through_a_resource_is_no_finding)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_busy_resource(&snapshot, at_ms, 12);
        snapshot.pools->queued = 1000 - (int64_t)snapshot.pools->tasks_started;
    }
    cr_assert_str_eq(replay.story, "");
}

static void add_exhausted_permit(struct snapshot *snapshot)
{
    struct resource *resource = snapshot_add_resource(snapshot, 1, "permits");
    for (pid_t number = 1; number <= 3; number++) {
        struct thread *task = snapshot_add_coroutine(snapshot, THREAD_ASYNC_TASK, number, number);
        bool holds = number == 1;
        task->wait = (struct wait){holds ? WAIT_READ : WAIT_SEMAPHORE, .fd = -1,
                                   .resource = holds ? NULL : resource};
        if (holds)
            resource_add_holder(snapshot, resource, task);
    }
}

static void lose_sight_of_coroutines(bool are_unread)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        add_thread(&snapshot, WAIT_POLL, at_ms);
        if (at_ms < RUN_MS / 2)
            add_exhausted_permit(&snapshot);
        else
            snapshot.has_unread_coroutines = are_unread;
    }
}

Test(watch, coroutines_that_are_gone_have_recovered)
{
    lose_sight_of_coroutines(false);
    cr_assert_str_eq(replay.story, "starvation recovery");
}

Test(watch, coroutines_that_could_not_be_read_have_not)
{
    lose_sight_of_coroutines(true);
    cr_assert_str_eq(replay.story, "starvation");
}

Test(watch, a_look_during_which_the_process_ends_makes_no_suspect)
{
    FOR_EACH_LOOK(snapshot, at_ms) {
        snapshot.is_paused = at_ms == 2 * REPLAY_STALL_MS;
        add_blocked_pool(&snapshot, 2, snapshot.is_paused ? QUEUE_UNKNOWN : 0);
    }
    cr_assert_str_eq(replay.story, "");
}
