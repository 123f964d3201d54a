/* Java's executors. */
#include "runtimes_support.h"

#include <unistd.h>

#define SHAPES "tests/programs/jvm/Shapes.java"
#define HEARTBEAT .env = ARGS("HEARTBEAT=1")

/* Without perf data, a JVM that is killed leaves no file of its own behind. */
static const char *const *command_with(const char *option, const char *name, int workers,
                                       bool healthy)
{
    return keep_args(ARGS(program("java"), "-XX:-UsePerfData", option, "-cp", fixture("jvm_shapes"),
                          "Shapes", shape_name(name), textf("%d", workers),
                          healthy ? HEALTHY_MS : STARVED_MS));
}

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    return command_with("-Xmx64m", name, workers, healthy);
}

FAULT(jvm, get, deadlock, 4, .source = SHAPES, .marker = "holds the worker", .proven = true,
      .fix = "CompletableFuture", .via = VIA_PRELOAD, HEARTBEAT)
FAULT(jvm, named, deadlock, 24, .culprit = "getOwn", .via = VIA_RUN)
FAULT(jvm, single, deadlock, 1, .culprit = "getOwn")
FAULT(jvm, bounded, deadlock, 3, .culprit = "getOwn")
FAULT(jvm, chain, deadlock, 5, .culprit = "descend", HEARTBEAT)
FAULT(jvm, join, deadlock, 2, .culprit = "joinChain", .fix = "thenCompose", HEARTBEAT)
FAULT(jvm, invoke_all, deadlock, 2, .culprit = "Shapes.invokeAll", .fix = "allOf", HEARTBEAT)
FAULT(jvm, latch, deadlock, 3, .culprit = "awaitLatch")
FAULT(jvm, monitor, deadlock, 3, .culprit = "getUnderMonitor", .cause = "lock")
FAULT(jvm, lock, deadlock, 3, .culprit = "getUnderLock", .cause = "lock", HEARTBEAT)
FAULT(jvm, scheduled, deadlock, 2, .culprit = "getScheduled")
FAULT(jvm, cycle, deadlock, 2, .culprit = "getOther", .cause = "pool_cycle", HEARTBEAT)
FAULT(jvm, own_server, deadlock, 3, .culprit = "Shapes.request", .cause = "socket")

FAULT(jvm, sleep, starvation, 4, .source = SHAPES, .marker = "sleeps on the worker",
      .fix = "ScheduledExecutorService")
FAULT(jvm, fork_sleep, starvation, 2, .culprit = "Shapes.nap")
FAULT(jvm, poll, starvation, 2, .culprit = "Shapes.poll")
FAULT(jvm, gate, starvation, 2, .culprit = "awaitGate")
FAULT(jvm, slow_pool, starvation, 2, .culprit = "getNapper")
FAULT(jvm, timeout, starvation, 2, .culprit = "getBriefly")
FAULT(jvm, race, starvation, 2, .culprit = "joinRace")
FAULT(jvm, socket, starvation, 2, .culprit = "receive")

HEALTHY(jvm, idle, 4)
HEALTHY(jvm, busy, 2, .via = VIA_PRELOAD)
HEALTHY(jvm, naps, 4)
HEALTHY(jvm, consumers, 4)
HEALTHY(jvm, fed_consumers, 2)
HEALTHY(jvm, quick_results, 2)
HEALTHY(jvm, cancelled, 2)
HEALTHY(jvm, two_pools, 3)
HEALTHY(jvm, cached, 3)
HEALTHY(jvm, download, 2)
HEALTHY(jvm, not_due, 2)
HEALTHY(jvm, fork, 3)
HEALTHY(jvm, stream, 2)
HEALTHY(jvm, fork_managed, 2)

/* The deadlock is found, and the JVM lives on with nothing printed. */
static json_t *diagnose_unharmed(const char *option)
{
    struct process *host = START(.argv = command_with(option, "get", 2, false));
    struct process *attach = follow_until(host, "deadlock");
    assert_lacks(process_stdout(host), "thread dump");
    assert_contains(thread_names(host), "pool-1-thread-1");
    cr_assert_neq(access(textf("/tmp/.attach_pid%d", host->pid), F_OK), 0);
    json_t *finding = await_finding(attach, "deadlock");
    assert_json_int(finding, "pool.workers", 2);
    return finding;
}

Test(jvm, one_that_refuses_to_attach_is_not_signalled)
{
    json_t *finding = diagnose_unharmed("-XX:+DisableAttachMechanism");
    assert_contains(json_describe(json_at(finding, "caveats")), "DisableAttachMechanism");
    assert_contains(json_describe(json_at(finding, "pool.waiters")), "libjvm.so");
}

Test(jvm, one_that_would_die_of_the_signal_is_asked_without_it)
{
    assert_frame(diagnose_unharmed("-Xrs"), "getOwn");
}

Test(jvm, one_that_would_die_and_has_lost_its_socket_is_not_asked)
{
    struct process *host = START(.argv = command_with("-Xrs", "get", 2, false));
    await_output(host, "started");
    cr_assert_eq(unlink(textf("/tmp/.java_pid%d", host->pid)), 0);
    assert_contains(json_describe(findings(follow_until(host, "deadlock"))), "has been removed");
    assert_contains(thread_names(host), "pool-1-thread-1");
}

static bool has_file(struct process *unused, void *path)
{
    (void)unused;
    return access(path, F_OK) == 0;
}

Test(jvm, one_that_is_still_starting_is_not_signalled)
{
    const char *pause = scratch("paused");
    struct process *host =
        START(.argv = command_for("get", 2, false),
              .env =
                  ARGS(textf("JAVA_TOOL_OPTIONS=-XX:+UnlockDiagnosticVMOptions -XX:+PauseAtStartup "
                             "-XX:PauseAtStartupFile=%s",
                             pause)));
    await_condition(host, has_file, (void *)pause, "the JVM to pause");
    assert_lacks(process_stdout(POOLWATCH("attach", "--stall=0", textf("%d", host->pid))),
                 "DEADLOCK");
    cr_assert_eq(unlink(pause), 0);
    await_output(host, "started");
    assert_lacks(process_stdout(host), "thread dump");
    assert_lacks(thread_names(host), "Attach Listener");
}

Test(jvm, an_idle_one_is_not_asked_even_by_attach)
{
    struct process *host = START(.argv = command_for("idle", 2, false));
    await_output(host, "ready");
    assert_status(start_attach(host->pid, ARGS(STALL)), 0);
    assert_lacks(thread_names(host), "Attach Listener");
}

Test(jvm, other_layouts_of_the_heap_are_read)
{
    cr_assert(json_is_true(json_at(diagnose_unharmed("-XX:-UseCompressedOops"), "proven")));
    cr_assert(json_is_true(json_at(diagnose_unharmed("-XX:+UseSerialGC"), "proven")));
}

Test(jvm, a_heap_that_cannot_be_read_leaves_the_thread_dump)
{
    if (RUN(.argv = ARGS(program("java"), "-XX:+UseZGC", "-version"))->status != 0)
        cr_skip_test("this JVM has no ZGC");
    json_t *finding = diagnose_unharmed("-XX:+UseZGC");
    assert_frame(finding, "getOwn");
    assert_contains(json_describe(json_at(finding, "caveats")), "ZGC");
}

Test(jvm, attach_finds_a_lock_cycle_outside_any_pool)
{
    struct process *host = START(.argv = command_for("crossed_locks", 2, false));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_json_text(finding, "cause", "lock_cycle");
    assert_frame(finding, "lockInTurn");
}
