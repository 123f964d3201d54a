#include "support/harness.h"

#define SHORT_STALL ARGS("stall=300ms")

enum { FOUND = 66 };

/* Runs a sample until it is reported, and checks the pool and the line that are blamed. */
static json_t *diagnose(const char *kind, const char *name, const char *flag, int workers,
                        const char *marker)
{
    struct process *host =
        START(.via = VIA_PRELOAD, .argv = ARGS(sample(name), flag), .options = SHORT_STALL);
    json_t *finding = await_finding(host, kind);
    if (workers)
        assert_json_int(finding, "pool.workers", workers);

    const char *source = textf("samples/%s.c", name);
    assert_culprit_at(finding, source, marker);
    return finding;
}

static void assert_twin_is_silent(const char *name, const char *flag)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = ARGS(sample(name), "--fixed", flag), .options = SHORT_STALL);
    assert_healthy(check);
    cr_assert_gt(json_integer_value(json_at(await_finding(check, "summary"), "pools")), 0);
}

Test(samples, sync_over_async_deadlocks)
{
    json_t *finding = diagnose("deadlock", "sync_over_async", NULL, 4, "holds the worker");
    assert_frame_at(finding, "samples/sync_over_async.c", "what it waits for");
    assert_twin_is_silent("sync_over_async", NULL);
}

Test(samples, a_proven_deadlock_needs_no_stall_time)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(sample("sync_over_async")),
                                .options = ARGS("stall=3600s"));
    assert_status(check, FOUND);
    int line = marked_line(SOURCE_DIR "/samples/sync_over_async.c", "holds the worker");
    assert_contains(await_output(check, "SUMMARY"), textf("enter sync_over_async.c:%d", line));
}

Test(samples, sync_over_async_finishes_when_the_pool_may_grow)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = ARGS(sample("sync_over_async"), "--max=16"),
            .options = ARGS("fail-on=deadlock"));
    assert_status(check, 0);
    assert_contains(process_stdout(check), "run(10) ends");
}

Test(samples, sleepers_starve)
{
    diagnose("starvation", "sleepers", NULL, 4, "holds the worker");
    assert_twin_is_silent("sleepers", NULL);
}

Test(samples, slow_service_is_saturated_and_its_longest_wait_is_marked)
{
    json_t *finding = diagnose("saturation", "slow_service", NULL, 4, "holds the worker longest");
    assert_json_text(finding, "culprit.function", "look_up_price");
    assert_twin_is_silent("slow_service", "--requests=100");
}

Test(samples, wait_all_deadlocks)
{
    diagnose("deadlock", "fan_out", NULL, 4, "holds the worker for all");
    assert_twin_is_silent("fan_out", NULL);
}

Test(samples, wait_any_deadlocks)
{
    diagnose("deadlock", "fan_out", "--any", 4, "holds the worker for any");
    assert_twin_is_silent("fan_out", "--any");
}

Test(samples, wait_any_that_can_finish_is_no_deadlock)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = ARGS(sample("fan_out"), "--any", "--timeout"),
            .options = ARGS("stall=300ms", "fail-on=deadlock"));
    assert_status(check, 0);
    assert_contains(process_stdout(check), "searches done");
    assert_lacks(process_stderr(check), "DEADLOCK");
}

Test(samples, ui_context_deadlocks)
{
    json_t *finding = diagnose("deadlock", "ui_context", NULL, 1, "holds the worker");
    assert_json_text(finding, "pool.name", "ui");
    assert_twin_is_silent("ui_context", NULL);
}

Test(samples, growing_pool_starves)
{
    json_t *finding = diagnose("starvation", "growing_pool", NULL, 0, "holds the worker");
    assert_json_int(finding, "pool.max_workers", 64);
    assert_twin_is_silent("growing_pool", NULL);
}

Test(samples, a_bug_that_has_starved_its_pool_is_not_also_a_hazard)
{
    struct process *check =
        RUN(.via = VIA_CHECK, .argv = ARGS(sample("growing_pool")), .options = SHORT_STALL);
    assert_contains(process_stderr(check), "RECOVERED");
    assert_lacks(process_stderr(check), "HAZARD");
}

Test(samples, pool_cycle_deadlocks_and_its_victim_is_not_blamed)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(sample("pool_cycle")));
    json_t *finding = await_finding(check, "deadlock");
    assert_frame_at(finding, "samples/pool_cycle.c", "holds an order worker");
    assert_frame_at(finding, "samples/pool_cycle.c", "holds a stock worker");
    assert_frame_at(finding, "samples/pool_cycle.c", "harmless by itself");
    cr_assert_str_neq(json_string_value(json_at(finding, "pool.name")), "http");
    cr_assert_eq(json_array_size(findings(check)), 1, "%s", process_describe(check));
    assert_twin_is_silent("pool_cycle", NULL);
}

Test(samples, own_pool_deadlocks)
{
    json_t *finding = diagnose("deadlock", "own_pool", NULL, 4, "holds the worker");
    assert_json_text(finding, "pool.name", "render");
    cr_assert(json_is_true(json_at(finding, "proven")), "%s", json_describe(finding));
    assert_frame_at(finding, "samples/own_pool.c", "poolwatch_task_queued(");
    assert_twin_is_silent("own_pool", NULL);
}

Test(samples, an_annotation_marks_the_caller_of_the_pools_wait)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = ARGS(sample("own_pool")),
                                .options = ARGS("github"), .env = ARGS("GITHUB_WORKSPACE=/"));
    int line = marked_line(SOURCE_DIR "/samples/own_pool.c", "holds the worker");
    assert_contains(process_stderr(check), textf("samples/own_pool.c,line=%d,", line));
}

Test(samples, own_pool_runs_without_the_library)
{
    struct process *plain = RUN(.argv = ARGS(sample("own_pool"), "--fixed"));
    assert_status(plain, 0);
    assert_contains(process_stdout(plain), "8 pages done");
}
