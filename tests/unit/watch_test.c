/* A simulated service, judged over time. */
#include "base/macros.h"
#include "replay.h"
#include "support/harness.h"

#include <utlist.h>

enum { MOST_WORKERS = 64, MOST_QUEUED = 1 << 16, STEP_MS = 5, SEEDS = 40, RUN_MS = 30000 };

enum view {
    VIEW_COUNTED, /* the queue and a count of tasks */
    VIEW_QUEUE,   /* the queue alone */
    VIEW_CLIENTS, /* only the kernel's unread requests */
    VIEWS
};

struct service {
    struct random random;
    enum view view;
    int workers, task_ms, steps; /* a task blocks `steps` times */
    double load;                 /* arrivals, as a share of what the workers can serve */
    int room;                    /* of the queue; 0 if unlimited */
    int count_cap;               /* where counting the queue stops; 0 if it does not */
    bool computes;

    int64_t now_ms, look_due_ms;
    int64_t arrived_ms[MOST_QUEUED];
    uint64_t arrived, started;
    struct worker {
        int left_ms;
        uint64_t wakeups;
    } threads[MOST_WORKERS];
};

static struct replay replay;
static struct service service;

static void set_up(void)
{
    replay_init(&replay);
}

static void tear_down(void)
{
    replay_deinit(&replay);
}

TestSuite(watch, .init = set_up, .fini = tear_down);

static int between(int low, int high)
{
    return low + (int)random_below(&service.random, high - low + 1);
}

static void begin(uint64_t seed)
{
    tear_down();
    set_up();
    memset(&service, 0, sizeof service);
    service.random.state = seed;
    service.view = seed % VIEWS;
    service.workers = between(1, 16);
    service.task_ms = between(50, 600);
    service.steps = between(1, 2);
}

static int64_t queued(void)
{
    return (int64_t)(service.arrived - service.started);
}

static void arrive(int count)
{
    while (count-- > 0 && (!service.room || queued() < service.room))
        service.arrived_ms[service.arrived++ % MOST_QUEUED] = service.now_ms;
}

static void step(void)
{
    enum { SCALE = 100000 };
    double expected = service.load * service.workers * STEP_MS / service.task_ms;
    arrive((int)(expected + between(0, SCALE - 1) / (double)SCALE));
    FOR_EACH(worker, service.threads, service.workers) {
        worker->left_ms = MAX(worker->left_ms - STEP_MS, 0);
        if (worker->left_ms || !queued())
            continue;
        worker->left_ms = between(service.task_ms * 9 / 10, service.task_ms * 11 / 10);
        worker->wakeups += service.steps;
        service.started++;
    }
    service.now_ms += STEP_MS;
}

static struct snapshot *new_snapshot(struct snapshot *snapshot)
{
    snapshot_init(snapshot, 1, "host");
    snapshot->threads = ARENA_ARRAY(&snapshot->arena, struct thread, MOST_WORKERS);
    return snapshot;
}

static const struct frame some_frame = {.function = "wait"};
static const struct stack somewhere = {&some_frame, 1};

static struct thread *add_thread(struct snapshot *snapshot, enum wait_kind kind, uint64_t wakeups)
{
    struct thread *thread = &snapshot->threads[snapshot->thread_count++];
    thread->tid = thread->inner_tid = (pid_t)snapshot->thread_count;
    thread->wait = (struct wait){kind, .fd = -1};
    thread->kernel.wakeups = wakeups;
    thread->stack = &somewhere;
    return thread;
}

static void add_clients(struct snapshot *snapshot, struct waiting_clients clients)
{
    struct waiting_clients *copy = ARENA_NEW(&snapshot->arena, struct waiting_clients);
    *copy = clients;
    copy->address = "port 80";
    DL_APPEND(snapshot->clients, copy);
}

static void look(void)
{
    static const struct frame sites[] = {{.function = "query"}, {.function = "log"}};
    static const struct stack stacks[] = {{&sites[0], 1}, {&sites[1], 1}};
    struct snapshot snapshot;
    struct pool *pool = snapshot_add_pool(new_snapshot(&snapshot), 1, "pool");
    FOR_EACH(worker, service.threads, service.workers) {
        bool runs = worker->left_ms && service.computes;
        struct thread *thread =
            add_thread(&snapshot, runs ? WAIT_NONE : WAIT_READ, worker->wakeups);
        thread->computes = runs;
        thread->stack = &stacks[between(0, 19) == 0];
        pool_add_worker(pool, thread,
                        runs              ? ACTIVITY_RUNNING
                        : worker->left_ms ? ACTIVITY_BLOCKED
                                          : ACTIVITY_IDLE);
    }
    pool->max_workers = service.workers;
    pool->progress = service.started;
    pool->tasks_started = service.view == VIEW_COUNTED ? service.started : 0;
    pool->more_queued = service.count_cap && queued() > service.count_cap;
    if (service.view != VIEW_CLIENTS)
        pool->queued = pool->more_queued ? service.count_cap : queued();
    else
        add_clients(&snapshot,
                    (struct waiting_clients){
                        .unread = (int)queued(),
                        .longest_unread_ms =
                            service.now_ms - service.arrived_ms[service.started % MOST_QUEUED],
                    });
    replay_look(&replay, &snapshot, service.now_ms);
}

static void run_for(int64_t duration_ms)
{
    for (int64_t end_ms = service.now_ms + duration_ms; service.now_ms < end_ms; step()) {
        if (service.now_ms < service.look_due_ms)
            continue;
        look();
        service.look_due_ms = service.now_ms + between(150, 350);
    }
}

static void drain(void)
{
    service.load = 0;
    while (queued())
        run_for(REPLAY_STALL_MS);
    run_for(service.task_ms + 2 * REPLAY_STALL_MS);
}

#define FOR_EACH_SEED for (uint64_t seed = 0; seed < SEEDS && (begin(seed), true); seed++)
#define assert_story(expected) \
    cr_assert_str_eq(replay.story, expected, "seed %lu: \"%s\"", seed, replay.story)

Test(watch, overload_is_one_saturation_and_one_recovery)
{
    FOR_EACH_SEED
    {
        service.load = between(20, 40) / 10.0;
        run_for(RUN_MS);
        assert_story("saturation");
        const struct party *pool = replay.last->parties;
        cr_assert_geq(pool->load.delay_ms, REPLAY_STALL_MS);
        cr_assert_gt(pool->load.arrivals_per_s, pool->load.served_per_s, "seed %lu", seed);
        cr_assert_str_eq(pool->sites->stack->frames->function, "query");
        cr_assert_str_eq(pool->waiters->stack->frames->function, "query");
        cr_assert_eq(pool->queued_are_clients, service.view == VIEW_CLIENTS);
        drain();
        assert_story("saturation recovery");
        cr_assert_eq(replay.hung_ms, 0);
    }
}

Test(watch, the_rates_are_those_of_the_service)
{
    begin(VIEW_COUNTED);
    service.workers = 16;
    service.task_ms = 100;
    service.load = 2;
    run_for(RUN_MS);
    const struct load *load = &replay.last->parties->load;
    cr_assert_float_eq(load->served_per_s, 160, 16);
    cr_assert_float_eq(load->arrivals_per_s, 320, 32);
    cr_assert(!load->estimated && load->blocked_share > 0.99);
}

Test(watch, a_long_queue_that_is_always_full_is_saturation)
{
    FOR_EACH_SEED
    {
        service.view = seed % 2 ? VIEW_COUNTED : VIEW_CLIENTS;
        service.load = 4;
        service.room = 4 * REPLAY_STALL_MS * service.workers / service.task_ms;
        arrive(service.room);
        run_for(RUN_MS);
        assert_story("saturation");
    }
}

Test(watch, a_short_one_is_not)
{
    FOR_EACH_SEED
    {
        service.load = 4;
        service.room = service.workers;
        run_for(RUN_MS);
        assert_story("");
    }
}

Test(watch, a_batch_that_drains_is_no_finding_even_if_it_is_too_long_to_count)
{
    FOR_EACH_SEED
    {
        int size = 2 * RUN_MS * service.workers / service.task_ms;
        service.count_cap = seed % 2 ? size / 4 : 0;
        arrive(size / 2);
        run_for(between(0, 400));
        arrive(size / 2);
        run_for(RUN_MS);
        assert_story("");
        cr_assert(replay.saw_pool);
    }
}

Test(watch, nor_is_a_service_that_keeps_up)
{
    FOR_EACH_SEED
    {
        service.workers = MAX(service.workers, 4);
        service.load = 0.6;
        run_for(RUN_MS);
        assert_story("");
    }
}

Test(watch, nor_an_overloaded_one_that_computes)
{
    FOR_EACH_SEED
    {
        service.computes = true;
        service.load = 3;
        run_for(RUN_MS);
        assert_story("");
    }
}

Test(watch, tasks_longer_than_the_stall_time_are_one_episode_and_no_hang)
{
    FOR_EACH_SEED
    {
        service.task_ms = between(3500, 5000);
        service.load = 3;
        arrive(4 * service.workers);
        run_for(RUN_MS);
        assert_story("starvation");
        drain();
        assert_story("starvation recovery");
        cr_assert_lt(replay.hung_ms, 2 * service.task_ms);
    }
}

Test(watch, a_slow_service_that_stops_is_reported_again_in_the_same_episode)
{
    FOR_EACH_SEED
    {
        service.load = 3;
        run_for(RUN_MS);
        uint64_t episode = replay.last->episode;
        FOR_EACH(worker, service.threads, service.workers)
            worker->left_ms = RUN_MS;
        run_for(RUN_MS);
        assert_story("saturation starvation");
        cr_assert_eq(replay.last->episode, episode);
        cr_assert_gt(replay.hung_ms, RUN_MS - REPLAY_STALL_MS);
    }
}

enum { LOOK_MS = 200 };

static struct pool *add_blocked_pool(struct snapshot *snapshot, int workers, int64_t backlog)
{
    struct pool *pool = snapshot_add_pool(snapshot, snapshot->pool_count + 1, "pool");
    while (pool->worker_count < workers)
        pool_add_worker(pool, add_thread(snapshot, WAIT_READ, 1), ACTIVITY_BLOCKED);
    pool->queued = backlog;
    return pool;
}

#define FOR_EACH_LOOK(snapshot, at_ms)                                       \
    struct snapshot snapshot;                                                \
    for (int64_t at_ms = 0; at_ms < RUN_MS / 2 && new_snapshot(&(snapshot)); \
         replay_look(&replay, &(snapshot), at_ms), (at_ms) += LOOK_MS)

Test(watch, a_timer_that_runs_on_each_new_worker_does_not_hide_a_stall)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    {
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

Test(watch, nor_a_look_that_misses_the_pool)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    if (at_ms % 1000)
        add_blocked_pool(&snapshot, 4, 3);
    cr_assert_str_eq(replay.story, "starvation");
}

Test(watch, a_lock_cycle_holds_through_looks_that_do_not_follow_waits)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    {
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
    FOR_EACH_LOOK(snapshot, at_ms)
    {
        add_clients(&snapshot, unanswered_since_start(at_ms));
        add_blocked_pool(&snapshot, 1, 0);
        add_blocked_pool(&snapshot, 4, QUEUE_UNKNOWN)->workers->activity = ACTIVITY_IDLE;
    }
    cr_assert_str_eq(replay.story, "");
}

Test(watch, but_are_a_suspect_in_a_runtime_that_is_not_read_whose_parked_threads_are_not)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    {
        add_clients(&snapshot, unanswered_since_start(at_ms));
        snapshot.unread_runtime = "Go";
        snapshot_add_caveat(&snapshot, "Go is not read", true);
        add_blocked_pool(&snapshot, 4, QUEUE_UNKNOWN)->tentative = true;
    }
    cr_assert_str_eq(replay.story, "suspect");
    cr_assert(replay.last->cause == CAUSE_CLIENTS && !replay.last->parties->waiters);
}

Test(watch, unread_clients_are_not_laid_on_housekeeping_threads)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    {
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
    FOR_EACH_LOOK(snapshot, at_ms)
    {
        add_clients(&snapshot, (struct waiting_clients){.unread = 5, .longest_unread_ms = at_ms});
        for (int i = 0; i < 4; i++) {
            struct pool *loop = add_blocked_pool(&snapshot, 1, 0);
            loop->is_event_loop = true;
            loop->workers->activity = i == 2 ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
        }
    }
    cr_assert_str_eq(replay.story, "starvation");
    cr_assert(replay.last->parties->id == 3 && replay.last->parties->queued == 5);
}

Test(watch, a_resource_that_has_leaked_starves_those_that_wait_for_it)
{
    static const struct frame frame = {.function = "borrow"};
    static const struct stack stack = {&frame, 1};
    FOR_EACH_LOOK(snapshot, at_ms)
    {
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
    FOR_EACH_LOOK(snapshot, at_ms)
    {
        int backlog = (int)(at_ms / LOOK_MS);
        add_busy_resource(&snapshot, at_ms, MIN(backlog, ROOM));
        snapshot.pools->queued = MAX(backlog - ROOM, 0);
    }
    cr_assert_str_eq(replay.story, "saturation");
    cr_assert(replay.last->parties->is_resource);
}

Test(watch, a_batch_that_drains_through_a_resource_is_no_finding)
{
    FOR_EACH_LOOK(snapshot, at_ms)
    {
        add_busy_resource(&snapshot, at_ms, 12);
        snapshot.pools->queued = 1000 - (int64_t)snapshot.pools->tasks_started;
    }
    cr_assert_str_eq(replay.story, "");
}
