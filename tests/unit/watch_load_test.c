/* A simulated service, judged over time. */
#include "base/macros.h"
#include "made_up_looks.h"
#include "replay.h"
#include "support/harness.h"

enum { MOST_QUEUED = 1 << 16, STEP_MS = 5, SEEDS = 40, LONG_MS = 30000 };

enum view {
    VIEW_COUNTED, /* the queue and a count of tasks */
    VIEW_QUEUE,   /* the queue alone */
    VIEW_CLIENTS, /* only the kernel's unread requests */
    VIEWS
};

struct simulation {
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
static struct simulation service;

static void set_up(void)
{
    replay_init(&replay);
}

static void tear_down(void)
{
    replay_deinit(&replay);
}

TestSuite(watch_load, .init = set_up, .fini = tear_down);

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
                        .answers = service.started,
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

Test(watch_load, overload_is_one_saturation_and_one_recovery)
{
    FOR_EACH_SEED {
        service.load = between(20, 40) / 10.0;
        run_for(LONG_MS);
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

Test(watch_load, the_rates_are_those_of_the_service)
{
    begin(VIEW_COUNTED);
    service.workers = 16;
    service.task_ms = 100;
    service.load = 2;
    run_for(LONG_MS);
    const struct load *load = &replay.last->parties->load;
    cr_assert_float_eq(load->served_per_s, 160, 16);
    cr_assert_float_eq(load->arrivals_per_s, 320, 32);
    cr_assert(!load->estimated && load->blocked_share > 0.99);
}

Test(watch_load, a_long_queue_that_is_always_full_is_saturation)
{
    FOR_EACH_SEED {
        service.view = seed % 2 ? VIEW_COUNTED : VIEW_CLIENTS;
        service.load = 4;
        service.room = 4 * REPLAY_STALL_MS * service.workers / service.task_ms;
        arrive(service.room);
        run_for(LONG_MS);
        assert_story("saturation");
    }
}

Test(watch_load, a_short_one_is_not)
{
    FOR_EACH_SEED {
        service.load = 4;
        service.room = service.workers;
        run_for(LONG_MS);
        assert_story("");
    }
}

Test(watch_load, a_batch_that_drains_is_no_finding_even_if_it_is_too_long_to_count)
{
    FOR_EACH_SEED {
        int size = 2 * LONG_MS * service.workers / service.task_ms;
        service.count_cap = seed % 2 ? size / 4 : 0;
        arrive(size / 2);
        run_for(between(0, 400));
        arrive(size / 2);
        run_for(LONG_MS);
        assert_story("");
        cr_assert(replay.saw_pool);
    }
}

Test(watch_load, nor_is_a_service_that_keeps_up)
{
    FOR_EACH_SEED {
        service.workers = MAX(service.workers, 4);
        service.load = 0.6;
        run_for(LONG_MS);
        assert_story("");
    }
}

Test(watch_load, nor_an_overloaded_one_that_computes)
{
    FOR_EACH_SEED {
        service.computes = true;
        service.load = 3;
        run_for(LONG_MS);
        assert_story("");
    }
}

Test(watch_load, tasks_longer_than_the_stall_time_are_one_episode_and_no_hang)
{
    FOR_EACH_SEED {
        service.task_ms = between(3500, 5000);
        service.load = 3;
        arrive(4 * service.workers);
        run_for(LONG_MS);
        assert_story("starvation");
        drain();
        assert_story("starvation recovery");
        cr_assert_lt(replay.hung_ms, 2 * service.task_ms);
    }
}

Test(watch_load, a_slow_service_that_stops_is_reported_again_in_the_same_episode)
{
    FOR_EACH_SEED {
        service.load = 3;
        run_for(LONG_MS);
        uint64_t episode = replay.last->episode;
        FOR_EACH(worker, service.threads, service.workers)
            worker->left_ms = LONG_MS;
        run_for(LONG_MS);
        assert_story("saturation starvation");
        cr_assert_eq(replay.last->episode, episode);
        cr_assert_gt(replay.hung_ms, LONG_MS - REPLAY_STALL_MS);
    }
}
