/* A wait for the waiter's own pool is a hazard on any design of pool, and what only makes the same
 * calls is none. */
#include "base/macros.h"
#include "support/harness.h"

#include <string.h>

#define PROGRAMS "tests/programs/hazards/"

enum { WORKERS = 3 };

static const char *const DESIGNS[] = {"condvar", "broadcast", "semaphore",
                                      "eventfd", "parking",   "stealing"};

static json_t *assert_hazard(const char *const *argv, const char *source, const char *marker)
{
    struct process *host = START(.via = VIA_CHECK, .argv = argv, .options = ARGS("fail-on=hazard"));
    json_t *finding = await_finding(host, "hazard");
    assert_culprit_at(finding, source, marker);
    process_close_stdin(host);
    assert_status(host, 66);
    cr_assert_eq(json_array_size(findings(host)), 1, "%s", process_describe(host));
    return finding;
}

static void assert_no_hazard(const char *const *argv)
{
    struct process *host = RUN(.via = VIA_CHECK, .argv = argv, .options = ARGS("fail-on=hazard"));
    assert_healthy(host);
    assert_contains(process_stdout(host), "done");
    assert_json_int(await_finding(host, "summary"), "processes", 1);
}

static const char *pools(void)
{
    return fixture("hazards_pools");
}

Test(hazards, a_nested_wait_is_found_on_every_design)
{
    FOR_EACH(design, DESIGNS, COUNT_OF(DESIGNS)) {
        json_t *finding = assert_hazard(ARGS(pools(), *design, "nested"), PROGRAMS "loads.cpp",
                                        "waits for its child");
        cr_assert_geq(json_integer_value(json_at(finding, "pool.workers")), 2);
        cr_assert_leq(json_integer_value(json_at(finding, "pool.workers")), WORKERS);
    }
}

Test(hazards, the_waiter_may_do_other_work_first)
{
    FOR_EACH(design, DESIGNS, COUNT_OF(DESIGNS))
        assert_hazard(ARGS(pools(), *design, "nested_overlapped"), PROGRAMS "loads.cpp",
                      "waits after other work");
}

Test(hazards, a_shallow_recursion_is_found_on_every_design)
{
    FOR_EACH(design, DESIGNS, COUNT_OF(DESIGNS))
        assert_hazard(ARGS(pools(), *design, "nested_recursion"), PROGRAMS "loads.cpp",
                      "waits for the next level");
}

Test(hazards, all_waits_may_share_one_condvar)
{
    assert_hazard(ARGS(pools(), "condvar", "nested_shared_condvar"), PROGRAMS "loads.cpp",
                  "waits on the shared condvar");
}

Test(hazards, a_future_whose_hash_is_that_of_the_queue_hides_nothing)
{
    assert_hazard(ARGS(fixture("hazards_colliding")), PROGRAMS "colliding.c",
                  "waits for its child");
}

static void assert_no_hazard_on_any_design(const char *load)
{
    FOR_EACH(design, DESIGNS, COUNT_OF(DESIGNS))
        assert_no_hazard(ARGS(pools(), *design, load));
}

Test(hazards, a_wait_for_another_pool_of_the_same_class_is_none)
{
    assert_no_hazard_on_any_design("other_pool");
    assert_no_hazard_on_any_design("follow_up_and_other_pool");
    assert_no_hazard_on_any_design("pool_for_each_level");
}

Test(hazards, a_wait_that_would_have_run_the_task_is_none)
{
    assert_no_hazard_on_any_design("helping");
    assert_no_hazard_on_any_design("helping_in_place");
}

Test(hazards, a_wait_for_a_connection_that_a_follow_up_holds_is_none)
{
    assert_no_hazard_on_any_design("connection_condvar");
    assert_no_hazard(ARGS(pools(), "condvar", "connection_semaphore"));
}

Test(hazards, threads_that_are_no_pool_have_none)
{
    static const char *const loads[] = {"thread_per_task", "phases", "ask_and_answer"};
    FOR_EACH(load, loads, COUNT_OF(loads))
        assert_no_hazard(ARGS(pools(), "condvar", *load));
}

Test(hazards, in_glib)
{
    const char *glib = fixture("hazards_glib");
    json_t *finding = assert_hazard(ARGS(glib, "nested"), PROGRAMS "glib.c", "waits for its child");
    assert_json_int(finding, "tasks_to_deadlock", WORKERS);
    assert_no_hazard(ARGS(glib, "other_pool"));
    assert_no_hazard(ARGS(glib, "lock"));
}

Test(hazards, an_unlock_is_no_submit)
{
    assert_no_hazard(ARGS(fixture("hazards_glib"), "meeting"));
}

Test(hazards, a_private_event_loop_may_need_its_own_pool)
{
    const char *libuv = fixture("hazards_libuv");
    assert_hazard(ARGS(libuv, "1"), PROGRAMS "libuv.c", "runs a private loop");
    struct process *host = START(.via = VIA_CHECK, .argv = ARGS(libuv, textf("%d", WORKERS)));
    json_t *finding = await_finding(host, "deadlock");
    assert_culprit_at(finding, PROGRAMS "libuv.c", "runs a private loop");
    assert_json_int(finding, "pool.workers", WORKERS);
}

static void check_qt(const char *program)
{
    assert_hazard(ARGS(program, "nested"), PROGRAMS "qt.cpp", "waits for its child");
    assert_no_hazard(ARGS(program, "other_pool"));
    assert_no_hazard(ARGS(program, "helping"));
}

Test(hazards, in_qt5)
{
    check_qt(fixture("hazards_qt5"));
}

Test(hazards, in_qt6)
{
    check_qt(fixture("hazards_qt6"));
}

Test(hazards, in_tbb)
{
    assert_hazard(ARGS(fixture("hazards_tbb"), "nested"), PROGRAMS "tbb.cpp",
                  "waits for its child");
    assert_no_hazard(ARGS(fixture("hazards_tbb"), "helping"));
}
