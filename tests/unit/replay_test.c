/* Recordings of the samples and of tests/programs/services/chain.py, judged again. */
#include "base/hash.h"
#include "base/macros.h"
#include "replay.h"
#include "support/harness.h"
#include "watch/recording.h"

enum { SEEDS = 25 };

static struct replay replay;

static void set_up(void)
{
    replay_init(&replay);
}

static void tear_down(void)
{
    replay_deinit(&replay);
}

TestSuite(replay, .init = set_up, .fini = tear_down);

static void assert_story(const char *recording, const char *story)
{
    replay_recording(&replay, recording);
    cr_assert(replay.saw_pool);
    cr_assert_str_eq(replay.story, story);
}

static void assert_in(const struct waiters *waiters, const char *function)
{
    cr_assert_str_eq(stack_culprit(waiters->stack)->function, function);
}

Test(replay, a_pool_that_waits_for_itself_is_a_proven_deadlock)
{
    assert_story("deadlock", "deadlock");
    cr_assert(replay.last->cause == CAUSE_SELF && !replay.last->inferred_from);
    assert_in(replay.last->parties->waiters, "enter");
}

Test(replay, a_wait_that_a_spare_worker_ended_is_a_hazard)
{
    assert_story("hazard", "hazard");
}

Test(replay, the_slow_sample_is_saturated_until_it_has_drained)
{
    assert_story("slow_service", "saturation recovery");
    const struct party *pool = replay.last->parties;
    assert_in(pool->waiters, "look_up_price");
    cr_assert_float_eq(pool->load.served_per_s, 40, 5);
    cr_assert_gt(pool->sites->share, 0.7);
}

Test(replay, tasks_that_outlast_the_stall_time_starve_once)
{
    assert_story("sleepers", "starvation recovery");
    assert_in(replay.last->parties->waiters, "back_off");
}

Test(replay, a_pool_that_moves_only_by_growing_starves_once)
{
    replay_recording(&replay, "growing_pool");
    cr_assert_eq(count_of_text(replay.story, "starvation"), 1);
    cr_assert_eq(replay.first->cause, CAUSE_GROWTH);
}

Test(replay, waits_through_three_processes_are_one_finding)
{
    assert_story("chain_slow", "starvation");
    assert_in(replay.last->chain->next->next->waiters, "look_up");
}

Test(replay, waits_that_come_back_are_a_deadlock)
{
    assert_story("chain_mutual", "deadlock");
    cr_assert(replay.last->chain_is_cycle);
}

Test(replay, a_server_that_keeps_up_is_healthy)
{
    assert_story("chain_quick", "");
    cr_assert(!replay.is_unsure);
}

static uint64_t seed;

/* The same in every round, so that no later look makes up for it. */
static bool is_lost(uint64_t subject, uint64_t question)
{
    return hash_number(hash_number(hash_number(HASH_SEED, seed), subject), question) % 7 < 2;
}

static void lose_answers(struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (thread->activity == ACTIVITY_BLOCKED && is_lost(thread->tid, 1))
            thread->activity = ACTIVITY_UNKNOWN;
        if (is_lost(thread->tid, 2))
            thread->wait.need = NULL;
        if (is_lost(thread->tid, 3))
            thread->wait.link = NULL;
    }
    for (struct pool *pool = snapshot->pools; pool; pool = pool->next)
        if (is_lost(pool->id, 4)) {
            pool->queued = QUEUE_UNKNOWN;
            pool->doubt = "its lock was held";
        }
}

static void replay_with_losses(const char *recording)
{
    tear_down();
    set_up();
    replay.alter = lose_answers;
    replay_recording(&replay, recording);
}

Test(replay, an_unknown_answer_never_makes_a_finding_stronger)
{
    static const struct {
        const char *name;
        enum finding_kind kind;
    } known[] = {{"chain_quick", FINDING_SUSPECT},
                 {"slow_service", FINDING_SATURATION},
                 {"sleepers", FINDING_STARVATION},
                 {"growing_pool", FINDING_STARVATION},
                 {"chain_slow", FINDING_STARVATION}};
    for (seed = 0; seed < SEEDS; seed++)
        FOR_EACH(each, known, COUNT_OF(known)) {
            replay_with_losses(each->name);
            cr_assert_leq(replay.strongest, each->kind, "%s, seed %lu", each->name, seed);
        }
}

Test(replay, nor_a_stall_healthy)
{
    static const char *const stalls[] = {"chain_slow", "chain_mutual"};
    for (seed = 0; seed < SEEDS; seed++)
        FOR_EACH(name, stalls, COUNT_OF(stalls)) {
            replay_with_losses(*name);
            cr_assert(*replay.story || replay.is_unsure, "%s, seed %lu", *name, seed);
        }
}

static void count_round(void *rounds, struct round *round, struct snapshot *snapshots)
{
    (void)snapshots;
    *(size_t *)rounds += round->count > 0;
}

Test(replay, a_damaged_recording_is_refused_with_its_line)
{
    size_t size, rounds = 0, refusals = 0;
    const char *whole = read_file(SOURCE_DIR "/tests/unit/data/rounds/deadlock.jsonl", &size);
    for (struct random random = {0}; refusals < 200;) {
        char *text = arena_strdup(&replay.arena, whole);
        text[random_below(&random, size)] = "0179-\"{[n"[random_below(&random, 9)];
        FILE *in = fmemopen(text, size, "r");
        struct error error;
        if (!recording_play(in, "rounds", count_round, &rounds, &error)) {
            assert_contains(error.message, "rounds:");
            refusals++;
        }
        fclose(in);
    }
    cr_assert_gt(rounds, 0);
}
