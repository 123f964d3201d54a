/* Looks at real programs, recorded once on a loaded machine and judged again here. */
#include "replay.h"
#include "support/harness.h"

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

static const struct party *assert_cause(const char *function)
{
    const struct party *cause = replay.last->parties;
    cr_assert_str_eq(stack_culprit(cause->waiters->stack)->function, function);
    return cause;
}

Test(replay, the_slow_sample_is_saturated_until_it_has_drained)
{
    assert_story("slow_service", "saturation recovery");
    const struct party *pool = assert_cause("look_up_price");
    cr_assert_float_eq(pool->load.served_per_s, 40, 5);
    cr_assert_gt(pool->sites->share, 0.7);
}

Test(replay, tasks_that_outlast_the_stall_time_starve_once)
{
    assert_story("long_tasks", "starvation recovery");
    assert_cause("back_off");
}

Test(replay, a_pool_that_moves_only_by_growing_starves_once)
{
    assert_story("growing_pool", "starvation");
    cr_assert_eq(replay.last->cause, CAUSE_GROWTH);
    assert_cause("handle_request");
}

Test(replay, a_python_executor_that_works_off_a_batch_is_healthy)
{
    assert_story("python_batch", "");
}

Test(replay, one_whose_workers_queue_for_a_semaphore_has_its_holders_blamed)
{
    assert_story("python_permits", "saturation recovery");
    cr_assert(assert_cause("query")->is_resource);
}

Test(replay, slow_worker_processes_are_judged_by_their_clients)
{
    assert_story("prefork_slow", "saturation");
    cr_assert(assert_cause("handle")->queued_are_clients);
}

Test(replay, quick_ones_are_healthy)
{
    assert_story("prefork_quick", "");
}
