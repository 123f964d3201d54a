/* Pools that poolwatch knows nothing about. Each test runs several loads side by side. */
#include "base/macros.h"
#include "support/harness.h"

#define LOADS "tests/programs/designs/loads.cpp"
#define SHORT_STALL ARGS("stall=400ms")
#define WATCH(...) START(.via = VIA_PRELOAD, .argv = ARGS(__VA_ARGS__), .options = SHORT_STALL)

enum { WORKERS = 3 };

static json_t *await_fault(struct process *host, const char *kind, int workers)
{
    json_t *finding = await_finding(host, kind);
    assert_json_int(finding, "pool.workers", workers);
    process_kill(host);
    return finding;
}

static void assert_all_healthy(const char *path, const char *design, const char *const *loads)
{
    struct process *hosts[8];
    size_t count = 0;
    for (; loads[count]; count++)
        hosts[count] = design ? WATCH(path, design, loads[count], count % 2 ? "warm" : NULL)
                              : WATCH(path, loads[count]);
    FOR_EACH(host, hosts, count)
        assert_healthy(*host);
}

static void assert_deadlock_is_found(const char *path, const char *design)
{
    json_t *finding = await_fault(WATCH(path, design, "nested", "warm"), "deadlock", WORKERS);
    assert_culprit_at(finding, LOADS, "waits for its own pool");
}

static void assert_design_is_understood(const char *name, const char *design)
{
    const char *path = fixture(name);
    assert_deadlock_is_found(path, design);
    json_t *finding = await_fault(WATCH(path, design, "trickle", "warm"), "starvation", WORKERS);
    assert_culprit_at(finding, LOADS, "sleeps on a worker");
    struct process *parked =
        START(.via = VIA_CHECK, .argv = ARGS(path, design, "long_tasks"), .options = SHORT_STALL);
    assert_all_healthy(
        path, design, ARGS("steady", "burst_then_long_tasks", "forget_then_wait", "slow_shutdown"));
    assert_healthy(parked);
    cr_assert_geq(json_integer_value(json_at(await_finding(parked, "summary"), "pools")), 1, "%s",
                  process_describe(parked));
}

#define DESIGN(design)                                         \
    Test(designs, design)                                      \
    {                                                          \
        assert_design_is_understood("designs_pools", #design); \
    }
#define LIBRARY(design)                                            \
    Test(libraries, design)                                        \
    {                                                              \
        assert_design_is_understood("designs_libraries", #design); \
    }

DESIGN(plain)
DESIGN(broadcast)
DESIGN(quiet)
DESIGN(timed)
DESIGN(bookkeeping)
DESIGN(one_condvar)
DESIGN(bounded)
DESIGN(pills)
DESIGN(chained)
DESIGN(elastic)
DESIGN(stoppable)
DESIGN(handoff)
DESIGN(stealing)
DESIGN(pilfering)
DESIGN(semaphore)
DESIGN(eventfd)
DESIGN(polled_eventfd)
DESIGN(futex)
DESIGN(pipe)
LIBRARY(boost_thread)
LIBRARY(asio_reactor)
LIBRARY(thrift)
LIBRARY(ace)

Test(designs, without_optimization)
{
    assert_design_is_understood("designs_pools_unoptimized", "plain");
}

Test(designs, workers_that_take_batches)
{
    assert_deadlock_is_found(fixture("designs_pools"), "batch");
    assert_all_healthy(fixture("designs_pools"), "batch", ARGS("long_tasks"));
}

Test(designs, a_stripped_program_gets_its_verdict_with_offsets)
{
    struct process *host = WATCH(fixture("designs_pools_stripped"), "plain", "nested", "warm");
    await_output(host, "designs_pools_stripped+0x");
    json_t *name = json_at(await_fault(host, "deadlock", WORKERS), "pool.name");
    /* Its fingerprint is made from this. */
    assert_contains(json_string_value(name), "designs_pools_stripped+0x");
}

Test(designs, workers_that_never_idled_starve_too)
{
    static const char *const designs[] = {"plain", "quiet", "elastic"};
    FOR_EACH(design, designs, COUNT_OF(designs)) {
        struct process *host = WATCH(fixture("designs_pools"), *design, "sleepers");
        json_t *finding = await_fault(host, "starvation", WORKERS);
        assert_culprit_at(finding, LOADS, "sleeps on a worker");
        assert_json_int(finding, "pool.queued", 8);
    }
}

Test(designs, attach_agrees_with_the_watcher_of_a_preloaded_process)
{
    const char *const faults[][2] = {{"nested", "deadlock"}, {"sleepers", "starvation"}};
    FOR_EACH(fault, faults, COUNT_OF(faults)) {
        struct process *host = WATCH(fixture("designs_pools"), "plain", (*fault)[0], "warm");
        await_finding(host, (*fault)[1]);
        await_fault(start_attach(host->pid, SHORT_STALL), (*fault)[1], WORKERS);
    }
}

Test(designs, a_cycle_passes_through_a_pool_whose_queue_is_empty)
{
    struct process *host = WATCH(fixture("designs_pools"), "plain", "cycle", "warm");
    assert_json_text(await_fault(host, "deadlock", WORKERS), "cause", "pool_cycle");
}

Test(designs, a_busy_pool_is_healthy)
{
    assert_all_healthy(fixture("designs_pools"), "plain", ARGS("busy"));
}

Test(designs, a_hazard_is_reported_though_the_process_exits)
{
    const char *const loads[] = {"spare", "spare_then_quit"};
    FOR_EACH(load, loads, COUNT_OF(loads)) {
        struct process *host = WATCH(fixture("designs_pools"), "plain", *load, "warm");
        assert_status(host, 0);
        await_output(host, "HAZARD");
        assert_culprit_at(await_fault(host, "hazard", WORKERS), LOADS, "waits for its own pool");
    }
}

Test(designs, a_wait_for_another_process_is_no_deadlock)
{
    struct process *host = WATCH(fixture("designs_pools"), "plain", "forget_then_read", "warm");
    await_fault(host, "starvation", WORKERS);
    cr_assert_eq(json_array_size(findings(host)), 1);
}

Test(libraries, async_queue)
{
    assert_design_is_understood("designs_async_queue", "async_queue");
}

Test(libraries, the_first_thread_can_be_a_worker)
{
    await_fault(WATCH(fixture("designs_first_thread"), "nested"), "deadlock", WORKERS);
    assert_healthy(WATCH(fixture("designs_first_thread"), "computing"));
}

Test(listeners, workers_that_call_their_own_port_deadlock)
{
    json_t *finding = await_fault(WATCH(fixture("designs_acceptors"), "self"), "deadlock", 2);
    assert_culprit_at(finding, "tests/programs/designs/acceptors.c", "holds the worker");
}

Test(listeners, silent_clients_starve_only_if_another_waits)
{
    await_fault(WATCH(fixture("designs_acceptors"), "held"), "starvation", 2);
    assert_healthy(WATCH(fixture("designs_acceptors"), "served"));
}

static void assert_decoys_fool_nobody(const char *const *decoys)
{
    assert_all_healthy(fixture("designs_decoys"), NULL, decoys);
    assert_all_healthy(fixture("designs_decoys_unoptimized"), NULL, decoys);
}

Test(decoys, things_that_are_lent)
{
    assert_decoys_fool_nobody(ARGS("fresh_connections", "used_connections", "returned_connections",
                                   "limiter", "homemade_lock", "posted_permits"));
}

Test(decoys, signals_that_are_no_tasks)
{
    assert_decoys_fool_nobody(ARGS("dirty_flag", "config_versions", "start_gate", "stirred"));
}

Test(decoys, threads_that_are_no_workers)
{
    assert_decoys_fool_nobody(ARGS("resting_producers", "resting_bulk_producers", "cache_writes",
                                   "logging_then_waiting", "uncollected_results", "silent_peers"));
}

Test(decoys, tasks_that_have_left_the_queue)
{
    assert_decoys_fool_nobody(ARGS("submits_refused", "tasks_withdrawn", "submitter_helps",
                                   "helping_wait", "batch_with_slow_tail"));
}

Test(decoys, workers_that_are_getting_on)
{
    assert_decoys_fool_nobody(ARGS("size_polled", "size_then_wait", "paced_tasks", "slow_reader"));
}
