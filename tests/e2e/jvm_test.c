/* Java's executors, and the loops that programs write themselves. */
#include "runtimes_support.h"

#include <glob.h>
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
FAULT(jvm, named_as_jvm, deadlock, 2, .culprit = "getOwn")
FAULT(jvm, single, deadlock, 1, .culprit = "getOwn")
FAULT(jvm, bounded, deadlock, 3, .culprit = "getOwn")
FAULT(jvm, chain, deadlock, 5, .culprit = "descend", HEARTBEAT)
FAULT(jvm, join, deadlock, 2, .culprit = "joinChain", .fix = "thenCompose", HEARTBEAT)
FAULT(jvm, invoke_all, deadlock, 2, .culprit = "Shapes.invokeAll", .fix = "allOf", HEARTBEAT)
FAULT(jvm, latch, deadlock, 3, .culprit = "awaitLatch")
FAULT(jvm, monitor, deadlock, 3, .culprit = "getOwn", .cause = "lock")
FAULT(jvm, lock, deadlock, 3, .culprit = "getOwn", .cause = "lock", HEARTBEAT)
FAULT(jvm, retry_lock, deadlock, 3, .culprit = "getOwn", HEARTBEAT)
FAULT(jvm, poll_future, deadlock, 2, .culprit = "pollFuture", HEARTBEAT)
FAULT(jvm, scheduled, deadlock, 2, .culprit = "getScheduled")
FAULT(jvm, cycle, deadlock, 2, .culprit = "getOther", .cause = "pool_cycle", HEARTBEAT)
FAULT(jvm, own_server, deadlock, 3, .culprit = "Shapes.request", .cause = "socket")

FAULT(jvm, latch_beside_timer, deadlock, 3, .culprit = "awaitLatch", HEARTBEAT)
FAULT(jvm, wrapped_latch, deadlock, 2, .culprit = "awaitWrappedLatch", HEARTBEAT)
FAULT(jvm, compiled, deadlock, 2, .source = SHAPES, .marker = "holds the worker", .proven = true)
FAULT(jvm, deep, deadlock, 2, .source = SHAPES, .marker = "holds the worker")
FAULT(jvm, class_init, deadlock, 2, .culprit = "Catalog.<clinit>", .proven = true, HEARTBEAT)
FAULT(jvm, own_workers, deadlock, 3, .culprit = "getOwn", HEARTBEAT)
FAULT(jvm, hosted_workers, deadlock, 3, .culprit = "getOwn", HEARTBEAT)
FAULT(jvm, event_loop, deadlock, 1, .culprit = "joinOnLoop", HEARTBEAT)
FAULT(jvm, through_loop, deadlock, 1, .culprit = "Shapes.get", HEARTBEAT)

FAULT(jvm, own_sleepers, starvation, 3, .source = SHAPES, .marker = "sleeps on the worker")
FAULT(jvm, timer, starvation, 1, .culprit = "Shapes.nap")
FAULT(jvm, timeouts, starvation, 2, .culprit = "giveUp")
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
HEALTHY(jvm, busy, 2)
HEALTHY(jvm, naps, 4)
HEALTHY(jvm, consumers, 4)
HEALTHY(jvm, fed_consumers, 2)
HEALTHY(jvm, quick_results, 2)
HEALTHY(jvm, cancelled, 2)
HEALTHY(jvm, two_pools, 3)
HEALTHY(jvm, cached, 3)
HEALTHY(jvm, download, 2)
HEALTHY(jvm, not_due, 2)
HEALTHY(jvm, steps, 2)
HEALTHY(jvm, spares, 2)
HEALTHY(jvm, own_naps, 3)
HEALTHY(jvm, own_queue, 2)
HEALTHY(jvm, producers, 2)
HEALTHY(jvm, idle_loop, 1)
HEALTHY(jvm, fork, 3)
HEALTHY(jvm, stream, 2)
HEALTHY(jvm, fork_managed, 2)

/* The deadlock is found, and the JVM has been neither signalled nor asked. */
static json_t *diagnose_unharmed(const char *option)
{
    struct process *host = START(.argv = command_with(option, "get", 2, false));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    assert_lacks(process_stdout(host), "thread dump");
    assert_contains(thread_names(host), "pool-1-thread-1");
    assert_lacks(thread_names(host), "Attach Listener");
    assert_json_int(finding, "pool.workers", 2);
    assert_culprit_at(finding, SHAPES, "holds the worker");
    return finding;
}

Test(jvm, one_that_refuses_to_attach_is_read_all_the_same)
{
    diagnose_unharmed("-XX:+DisableAttachMechanism");
}

Test(jvm, a_core_shows_java_frames)
{
    json_t *finding = diagnose_core_of(START(.argv = command_for("get", 2, false)));
    assert_culprit_at(finding, SHAPES, "holds the worker");
}

Test(jvm, a_wait_that_a_spare_worker_ends_is_a_hazard)
{
    struct process *check = START(.via = VIA_CHECK, .argv = command_for("spare", 2, false));
    json_t *finding = await_finding(check, "hazard");
    assert_json_text(finding, "culprit.function", "Shapes.getSlowly");
    assert_contains(json_string_value(json_at(finding, "fix")), "CompletableFuture");
}

static bool has_file(struct process *unused, void *path)
{
    (void)unused;
    return access(path, F_OK) == 0;
}

Test(jvm, one_that_is_still_starting_is_left_alone)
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

Test(jvm, an_idle_one_shows_java_frames)
{
    struct process *host = START(.argv = command_for("idle", 2, false));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS(STALL, "all"));
    assert_status(attach, 0);
    assert_contains(process_stdout(attach), "Shapes.nap");
}

Test(jvm, other_layouts_of_the_heap_are_read)
{
    cr_assert(json_is_true(json_at(diagnose_unharmed("-XX:-UseCompressedOops"), "proven")));
    cr_assert(json_is_true(json_at(diagnose_unharmed("-XX:+UseSerialGC"), "proven")));
}

/* Whether the test's one watcher has recorded this text in more rounds than its first two. */
static bool has_kept_seeing(struct process *process, void *text)
{
    glob_t files = {0};
    bool has = glob(textf("%s/*", process->recordings), 0, NULL, &files) == 0 &&
               count_of_text(read_file(*files.gl_pathv, NULL), text) > 2;
    globfree(&files);
    return has;
}

/* The library's watcher leaves a process alone for its first second, so this one runs until seen.
 */
Test(jvm, a_busy_pool_is_left_alone_by_the_library)
{
    struct process *host =
        START(.via = VIA_PRELOAD, .argv = command_for("busy", 2, false), .options = ARGS(STALL));
    await_condition(host, has_kept_seeing, (void *)"\"pools\": [{", "three looks at its pool");
    process_kill(host);
    assert_no_finding(host);
}

/* The first looks read every stack. Later ones pass over threads that keep waking, as these do. */
Test(jvm, attach_finds_a_lock_cycle_outside_any_pool)
{
    struct process *host = START(.argv = command_for("crossed_locks", 2, false));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS(STALL, "follow"));
    await_condition(attach, has_kept_seeing, (void *)"\"now_ms\"", "three looks");
    process_send(host, "\n");
    json_t *finding = await_finding(attach, "deadlock");
    assert_json_text(finding, "cause", "lock_cycle");
    assert_json_text(finding, "culprit.function", "Shapes.lockInTurn");
}

Test(jvm, attach_does_not_call_a_program_healthy_whose_threads_all_wait)
{
    struct process *host = START(.argv = command_for("standstill", 2, false));
    json_t *finding = await_finding(follow_until(host, "suspect"), "suspect");
    assert_json_text(finding, "culprit.function", "Shapes.awaitGate");
}

Test(jvm, a_deadlock_with_a_child_is_not_blamed_on_the_thread_that_reaps_it)
{
    assert_culprit_at(find_cycle(command_for("unread_child", 1, false)), SHAPES,
                      "does not read the pipe");
}
