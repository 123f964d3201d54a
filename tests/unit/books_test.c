#include "pools/inferred/books.h"
#include "support/harness.h"

#include <sys/param.h>

enum { SEEDS = 300, GLANCES = 200, LONG_AFTER = 100 };

/* A true queue with some workers, and what a glance at it would show. */
struct world {
    int workers, idle;
    int64_t queued;
    int batch; /* the most that one take removes */
    struct traffic traffic;
};

static void take(struct world *world)
{
    world->queued -= MIN(world->queued, world->batch);
    world->traffic.takes++;
    world->traffic.visited = true;
}

static void step(struct world *world, bool submits)
{
    if (submits) {
        world->queued++;
        world->traffic.submits++;
        if (world->idle) {
            world->idle--;
            take(world);
        }
    } else if (world->queued) {
        take(world);
    } else if (world->idle < world->workers) {
        world->idle++;
        world->traffic.rests++;
        world->traffic.visited = true;
    }
}

static void live(struct world *world, struct random *random, struct books *books, uint64_t glance)
{
    world->traffic = (struct traffic){0};
    size_t pressure = random_below(random, 10);
    for (size_t steps = random_below(random, 30); steps; steps--)
        step(world, random_below(random, 10) < pressure);
    world->traffic.has_idle = world->idle > 0;
    books_enter(books, world->traffic, glance);
}

Test(books, one_take_a_task_is_counted_exactly)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct world world = {.workers = 1 + seed % 8, .batch = 1};
        struct books books = {0};
        for (uint64_t glance = 1; glance < GLANCES; glance += 1 + random_below(&random, 8)) {
            live(&world, &random, &books, glance);
            cr_assert_eq(books.balance, world.queued, "seed %lu, glance %lu", seed, glance);
            cr_assert(!books.loose && !books.written_off);
        }
    }
}

Test(books, once_batches_are_noticed_the_queue_is_never_overstated)
{
    int noticed = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct world world = {.workers = 1 + seed % 4, .batch = 2 + seed % 50};
        struct books books = {0};
        for (uint64_t glance = 1; glance < GLANCES; glance++) {
            bool was_loose = books.loose;
            live(&world, &random, &books, glance);
            cr_assert(!was_loose || !world.traffic.visited || books.balance <= world.queued);
        }
        noticed += books.loose;
    }
    cr_assert_eq(noticed, SEEDS);
}

Test(books, a_take_seen_before_its_submit_leaves_no_task_behind)
{
    struct books books = {0};
    books_enter(&books, (struct traffic){.takes = 1}, 1);
    books_enter(&books, (struct traffic){.submits = 1}, 2);
    cr_assert_eq(books.balance, 0);
}

Test(books, old_takes_without_submits_do_not_hide_new_tasks)
{
    struct books books = {0};
    books_enter(&books, (struct traffic){.takes = 50}, 1);
    books_enter(&books, (struct traffic){.submits = 3}, LONG_AFTER);
    cr_assert_eq(books.balance, 3);
    cr_assert(books.written_off);
}

Test(books, a_take_by_a_worker_that_waits_unseen_is_owed_a_task)
{
    struct books books = {.unseen_waiters = 1};
    books_enter(&books, (struct traffic){.takes = 1}, 1);
    books_enter(&books, (struct traffic){.submits = 1}, LONG_AFTER);
    cr_assert_eq(books.balance, 0);
}

Test(books, a_worker_that_stays_idle_shows_the_queue_empty)
{
    struct books books = {0};
    books_enter(&books, (struct traffic){.submits = 5, .has_idle = true}, 1);
    books_enter(&books, (struct traffic){.has_idle = true}, 2);
    cr_assert_eq(books.balance, 5, "it may not have got a CPU yet");
    books_enter(&books, (struct traffic){.has_idle = true}, LONG_AFTER);
    cr_assert_eq(books.balance, 0);
}

Test(books, a_signal_to_nobody_shows_that_silent_submits_were_refused)
{
    struct books books = {0};
    books_enter(&books, (struct traffic){.submits = 7, .silent = 5, .rung = true}, 1);
    cr_assert_eq(books.balance, 2);
}
