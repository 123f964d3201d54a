/* .NET's thread pool, schedulers, locks and semaphores. */
#include "runtimes_support.h"

#include <stdlib.h>

#define SHAPES "tests/programs/dotnet/Shapes.cs"
#define HEARTBEAT .env = ARGS("HEARTBEAT=1")

/* A runtime that is killed leaves its sockets there. */
static void use_own_tmpdir(void)
{
    setenv("TMPDIR", scratch(""), true);
}

TestSuite(dotnet, .init = use_own_tmpdir);

static const char *assembly(const char *name)
{
    return textf("%s.dll", fixture(name));
}

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    return keep_args(ARGS(program("dotnet"), assembly("dotnet_shapes"), shape_name(name),
                          textf("%d", workers), healthy ? HEALTHY_MS : STARVED_MS));
}

FAULT(dotnet, wait, deadlock, 4, .culprit = "Shapes.Descend", .source = SHAPES,
      .marker = "in an async method", .fix = "await instead of .Wait()", .via = VIA_PRELOAD)
FAULT(dotnet, result, deadlock, 2, .culprit = "Shapes.ReadResult.Local", .source = SHAPES,
      .marker = "in a local function", .fix = "await instead of .Result", .proven = true, HEARTBEAT)
FAULT(dotnet, get_result, deadlock, 7, .fix = "GetResult()", .via = VIA_RUN, HEARTBEAT)
FAULT(dotnet, wait_all, deadlock, 3, .culprit = "FetchAll", .fix = "Task.WhenAll", HEARTBEAT)
FAULT(dotnet, wait_any, deadlock, 3, .culprit = "FetchFirst", .fix = "Task.WhenAny")
FAULT(dotnet, combined, deadlock, 24, .culprit = "WaitForCombined", HEARTBEAT)
FAULT(dotnet, semaphore, deadlock, 2, .culprit = "WaitForPermit", .fix = "WaitAsync")
FAULT(dotnet, event, deadlock, 2, .culprit = "WaitForEvent", .fix = "TaskCompletionSource")
FAULT(dotnet, monitor, deadlock, 3, .culprit = "WaitUnderMonitor", .fix = ".Wait()")
FAULT(dotnet, lock, deadlock, 3, .culprit = "WaitInJournal", .fix = ".Wait()")
FAULT(dotnet, retry, deadlock, 2, .culprit = "WaitAgainAndAgain")
FAULT(dotnet, parallel, deadlock, 4, .culprit = "WaitInParallelLoop")
FAULT(dotnet, context, deadlock, 1, .source = SHAPES, .marker = "on the context")
FAULT(dotnet, scheduler, deadlock, 3, .culprit = "WaitDeepDown")
FAULT(dotnet, inlined, deadlock, 2, .source = SHAPES, .marker = "has no frame of its own",
      .fix = "await instead of .Result")
FAULT(dotnet, compiled, deadlock, 2, .source = SHAPES, .marker = "has no frame of its own")
FAULT(dotnet, static_constructor, deadlock, 3, .source = SHAPES, .cause = "lock",
      .marker = "in a static constructor")
FAULT(dotnet, writer, deadlock, 4, .source = SHAPES, .marker = "under the writer's lock",
      .cause = "lock", .proven = true)
FAULT(dotnet, mixed_waits, deadlock, 2, .source = SHAPES, .marker = "behind an async waiter",
      .fix = "WaitAsync")
FAULT(dotnet, lock_cycle, deadlock, 2, .culprit = "Transfer", .cause = "lock_cycle")
FAULT(dotnet, second_permit, deadlock, 2, .source = SHAPES, .marker = "wants a second permit",
      .cause = "resource")

FAULT(dotnet, sleep, starvation, 4, .source = SHAPES, .marker = "holds the worker",
      .fix = "Task.Delay")
FAULT(dotnet, poll, starvation, 2, .culprit = "Shapes.Poll")
FAULT(dotnet, gate, starvation, 3, .culprit = "WaitForGate")
FAULT(dotnet, thread, starvation, 3, .culprit = "WaitForThread")
FAULT(dotnet, race, starvation, 2, .culprit = "WaitForRace")
FAULT(dotnet, socket, starvation, 2, .culprit = "Receive", .fix = "Async")

HEALTHY(dotnet, idle, 4)
HEALTHY(dotnet, busy, 2, .via = VIA_PRELOAD)
HEALTHY(dotnet, naps, 4)
HEALTHY(dotnet, batches, 2)
HEALTHY(dotnet, steps, 2)
HEALTHY(dotnet, idle_scheduler, 2)
HEALTHY(dotnet, no_backlog, 4)
HEALTHY(dotnet, download, 2)
HEALTHY(dotnet, quick_results, 2)
HEALTHY(dotnet, consumers, 3)
HEALTHY(dotnet, fork, 3)

Test(dotnet, injected_workers_that_block_in_turn_are_starvation)
{
    assert_diagnosed(&(struct shape){.argv = command_for("wait", 0, false),
                                     .kind = "starvation",
                                     .culprit = "Descend",
                                     .via = VIA_RUN});
}

Test(dotnet, a_wait_that_a_spare_worker_ends_is_a_hazard)
{
    struct process *check = START(.via = VIA_CHECK, .argv = command_for("spare_worker", 2, true),
                                  .options = ARGS(STALL));
    assert_culprit(await_finding(check, "hazard"), "WaitForTimer");
}

Test(dotnet, queued_tasks_go_by_their_methods)
{
    struct process *host = START(.argv = command_for("result", 2, false));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_contains(json_describe(json_at(finding, "pool.origins")), "Shapes.Fetch");
}

Test(dotnet, the_sample_hangs_and_its_fixed_twin_does_not)
{
    const char *dotnet = program("dotnet"), *dll = assembly("dotnet_sample");
    assert_diagnosed(&(struct shape){.argv = ARGS(dotnet, dll),
                                     .kind = "deadlock",
                                     .workers = 4,
                                     .source = "samples/dotnet/SyncOverAsync.cs",
                                     .marker = "holds the worker"});
    assert_healthy(RUN(.via = VIA_CHECK, .argv = ARGS(dotnet, dll, "--fixed")));
}

Test(dotnet, without_diagnostics_it_has_native_stacks_and_says_so)
{
    struct process *host =
        START(.argv = command_for("result", 2, false), .env = ARGS("DOTNET_EnableDiagnostics=0"));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_json_int(finding, "pool.workers", 2);
    assert_contains(json_describe(json_at(finding, "caveats")), "DOTNET_EnableDiagnostics");
    assert_contains(json_describe(json_at(finding, "pool.waiters")), "libcoreclr.so");
}

/* Asking would fail, and a failure leaves a caveat. */
Test(dotnet, an_idle_runtime_is_not_asked)
{
    struct process *check = RUN(.via = VIA_CHECK, .argv = command_for("idle", 2, true),
                                .options = ARGS(STALL), .env = ARGS("DOTNET_EnableDiagnostics=0"));
    assert_healthy(check);
    assert_lacks(process_stderr(check), "DOTNET_EnableDiagnostics");
}
