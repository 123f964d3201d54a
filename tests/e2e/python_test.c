/* Python's pools, event loops, locks and resources. */
#include "python_support.h"

#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

#define SHAPES "tests/programs/python/shapes.py"
#define LIBRARIES "tests/programs/python/libraries.py"

static const char *const *command_with(const char *python, const char *name, int workers)
{
    return keep_args(ARGS(interpreter(python), textf("%s/%s", SOURCE_DIR, SHAPES), shape_name(name),
                          textf("%d", workers)));
}

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    (void)healthy;
    return command_with("python3", name, workers);
}

FAULT(python, result, deadlock, 4, .source = SHAPES, .marker = "awaits a result", .proven = true,
      .fix = "add_done_callback()", .via = VIA_PRELOAD)
FAULT(python, exception, deadlock, 1, .culprit = "exception", .via = VIA_RUN)
FAULT(python, all_of_several, deadlock, 3, .culprit = "all_of_several")
FAULT(python, wait_first, deadlock, 3, .culprit = "wait_first")
FAULT(python, as_completed, deadlock, 2, .culprit = "as_completed")
FAULT(python, nested_map, deadlock, 32, .culprit = "nested_map", .fix = "map()")
FAULT(python, retry, deadlock, 2, .culprit = "retry")
FAULT(python, poll, deadlock, 2, .culprit = "poll")
FAULT(python, event, deadlock, 3, .culprit = "event")
FAULT(python, reply_queue, deadlock, 3, .culprit = "reply_queue")
FAULT(python, simple_queue, deadlock, 3, .culprit = "simple_queue")
FAULT(python, promise, deadlock, 3, .culprit = "promise")
FAULT(python, helper_thread, deadlock, 2, .culprit = "helper_thread", .cause = "thread")
FAULT(python, lock, deadlock, 3, .culprit = "refresh_cache", .cause = "lock")
FAULT(python, rlock, deadlock, 3, .culprit = "refresh_cache", .cause = "lock", .proven = true)
FAULT(python, two_pools, deadlock, 2, .cause = "pool_cycle")
FAULT(python, long_queue, deadlock, 2, .culprit = "result")
FAULT(python, own_socket, deadlock, 2, .culprit = "serve", .cause = "socket")
FAULT(python, consumers_first, deadlock, 3, .culprit = "consume")
FAULT(python, to_thread, deadlock, 3, .culprit = "call_back_into_loop", .fix = "coroutine")
FAULT(python, own_loop, deadlock, 2, .culprit = "own_loop", .fix = "event loop")
FAULT(python, own_workers, deadlock, 3, .culprit = "print_cover")
FAULT(python, thread_pool, deadlock, 2, .culprit = "apply_inside", .proven = true)
FAULT(python, loop_awaits_itself, deadlock, 1, .culprit = "ask_own_loop", .fix = "await")
FAULT(python, loop_and_pool, deadlock, 1, .cause = "pool_cycle", .culprit = "loop_and_pool")
FAULT(python, importing, deadlock, 2, .culprit = "warm_up", .cause = "lock")
FAULT(python, deep_stack, deadlock, 2, .culprit = "deep_stack")

FAULT(python, async_timeout, starvation, 2, .culprit = "call_back_into_loop")
FAULT(python, nap, starvation, 4, .source = SHAPES, .marker = "# sleeps", .fix = "Timer")
FAULT(python, sleep_loop, starvation, 2, .culprit = "sleep_loop")
FAULT(python, silent_socket, starvation, 2, .culprit = "silent_socket")
FAULT(python, slow_other_pool, starvation, 2, .culprit = "slow_other_pool")
FAULT(python, fire_and_forget, starvation, 2, .culprit = "fire_and_forget")
FAULT(python, flag_retry, starvation, 2, .culprit = "flag_retry")
FAULT(python, timed_result, starvation, 2, .culprit = "timed_result")
FAULT(python, first_of_mixed, starvation, 2, .culprit = "first_of_mixed")
FAULT(python, gate, starvation, 3, .culprit = "pass_gate")
FAULT(python, shared_semaphore, starvation, 2, .culprit = "await_other_process")
FAULT(python, other_port, starvation, 2, .culprit = "forward")
FAULT(python, deque_workers, starvation, 3, .culprit = "nap")
FAULT(python, blocked_loop, starvation, 1, .culprit = "load_settings", .fix = "asyncio.sleep")
FAULT(python, process_map, starvation, 3, .culprit = "await_reply", .via = VIA_RUN)
FAULT(python, process_imap, starvation, 2, .culprit = "await_reply", .via = VIA_PRELOAD)
FAULT(python, process_executor, starvation, 2, .culprit = "await_reply")

HEALTHY(python, idle, 4)
HEALTHY(python, busy, 3, .via = VIA_PRELOAD)
HEALTHY(python, sleeping_steps, 2)
HEALTHY(python, steps_elsewhere, 2)
HEALTHY(python, quick_replies, 2)
HEALTHY(python, taking_turns, 3)
HEALTHY(python, short_sleeps, 4)
HEALTHY(python, short_lived_pools, 2)
HEALTHY(python, cancelled, 2)
HEALTHY(python, consumers, 4)
HEALTHY(python, fed_consumers, 2)
HEALTHY(python, two_stages, 3)
HEALTHY(python, async_timer, 2)
HEALTHY(python, same_short_jobs, 2)
HEALTHY(python, spare_connections, 2)
HEALTHY(python, batches, 1)
HEALTHY(python, steps_in_an_object, 2)
HEALTHY(python, awaits_a_signal, 2)
HEALTHY(python, first_result_only, 3)
HEALTHY(python, lone_coroutine, 1)
HEALTHY(python, computing_processes, 2)
HEALTHY(python, computing_grandchildren, 2)
HEALTHY(python, napping_processes, 2)
HEALTHY(python, lost_jobs, 2)

Test(python, permits_run_out_with_threads_to_spare)
{
    assert_diagnosed(&(struct shape){.argv = command_for("second_permit", 3, false),
                                     .kind = "deadlock",
                                     .cause = "resource",
                                     .source = SHAPES,
                                     .marker = "wants a second permit"});
}

Test(python, plain_locks_form_a_cycle)
{
    assert_diagnosed(&(struct shape){.argv = command_for("lock_cycle", 2, false),
                                     .kind = "deadlock",
                                     .cause = "lock_cycle",
                                     .culprit = "transfer"});
}

Test(python, a_wait_that_a_spare_worker_ends_is_a_hazard)
{
    struct process *check = START(.via = VIA_CHECK, .argv = command_for("spare_worker", 2, false));
    assert_culprit(await_finding(check, "hazard"), "await_sibling");
}

Test(python, a_child_that_the_interpreter_does_not_know_of_has_its_frames)
{
    struct process *host = START(.argv = command_for("forked_unawares", 1, false));
    await_output(host, ".");
    const char *pid = strstr(process_stdout(host), "child ") + strlen("child ");
    struct process *attach = start_attach((pid_t)strtol(pid, NULL, 10), ARGS(STALL));
    assert_status(attach, 0);
    assert_contains(process_stdout(attach), "forked_unawares");
}

static const char *const *command_on(const char *library, const char *name)
{
    const char *python = interpreter_with(library);
    return keep_args(ARGS(python, textf("%s/%s", SOURCE_DIR, LIBRARIES), name, scratch("")));
}

Test(python_libraries, calls_that_wait_at_the_limiter_of_anyio_are_its_queue)
{
    struct process *host = START(.argv = command_on("anyio", "anyio_threads"));
    json_t *finding = await_finding(follow_until(host, "starvation"), "starvation");
    assert_culprit(finding, "read_sensor");
    assert_json_int(finding, "pool.workers", 3);
    assert_json_int(finding, "pool.queued", 4);
    assert_contains(json_describe(json_at(finding, "pool.origins")), "read_sensor");
}

Test(python_libraries, holders_of_connections_are_blamed_and_not_those_with_none)
{
    assert_diagnosed(&(struct shape){.argv = command_on("sqlalchemy", "second_connection"),
                                     .kind = "deadlock",
                                     .cause = "resource",
                                     .culprit = "write_audit"});
}

Test(python_libraries, connections_that_queued_requests_hold_are_no_leak)
{
    assert_diagnosed(&(struct shape){.argv = command_on("anyio, sqlalchemy", "lent_to_queue"),
                                     .kind = "deadlock",
                                     .culprit = "count_stock",
                                     .fix = "not in a dependency"});
}

Test(python_libraries, a_lock_that_sleeps_and_retries_is_a_lock)
{
    assert_diagnosed(&(struct shape){.argv = command_on("filelock", "file_lock"),
                                     .kind = "deadlock",
                                     .source = LIBRARIES,
                                     .marker = "holds the file"});
}

/* Its one thread listens on no socket, so nothing but its forks makes it worth watching. */
Test(python_libraries, run_finds_the_queue_of_celery_in_the_parent_of_its_workers)
{
    assert_diagnosed(&(struct shape){.argv = command_on("celery", "celery_worker"),
                                     .via = VIA_RUN,
                                     .kind = "starvation",
                                     .workers = 3,
                                     .culprit = "build_report"});
}

Test(python, worker_processes_are_found_in_another_pid_namespace)
{
    const char *const *pool = command_for("process_executor", 2, false);
    struct process *host = START(.argv = ARGS("unshare", "--map-root-user", "--pid", "--fork",
                                              "--kill-child", pool[0], pool[1], pool[2], pool[3]));
    json_t *finding = await_finding(follow_until(host, "starvation"), "starvation");
    assert_culprit(finding, "await_reply");
    assert_json_int(finding, "pool.queued", 5);
}

Test(python, a_stalled_worker_process_is_no_finding_beside_that_of_its_pool)
{
    struct process *host = START(.argv = command_for("process_sleepers", 2, false));
    process_kill(follow_until(host, "starvation"));
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, 66);
    cr_assert_eq(json_array_size(findings(attach)), 1, "%s", json_describe(findings(attach)));
}

Test(python, attach_finds_running_tasks_that_wait_for_each_other)
{
    struct process *host = START(.argv = command_for("ring", 3, false));
    assert_culprit(json_at(findings(follow_until(host, "deadlock")), "0"), "wait_for_neighbour");
}

Test(python, an_interpreter_is_found_under_any_name)
{
    const char *renamed = scratch("billing");
    assert_status(RUN(.argv = ARGS("cp", interpreter("python3"), renamed)), 0);
    struct process *host =
        START(.argv = ARGS(renamed, textf("%s/%s", SOURCE_DIR, SHAPES), "result"));
    assert_culprit_at(await_finding(follow_until(host, "deadlock"), "deadlock"), SHAPES,
                      "awaits a result");
}

Test(python, a_core_shows_the_guilty_line)
{
    struct process *host =
        START(.argv = command_for("result", 2, false), .env = ARGS("MALLOC_ARENA_MAX=1"));
    json_t *finding = diagnose_core_of(host);
    assert_json_text(finding, "kind", "deadlock");
    assert_culprit_at(finding, SHAPES, "awaits a result");
}

Test(python, the_default_executor_of_asyncio_is_named)
{
    struct process *host = START(.argv = command_for("default_executor", 1, false));
    json_t *finding = await_finding(follow_until(host, "starvation"), "starvation");
    assert_json_text(finding, "pool.name", "asyncio");
    assert_contains(json_string_value(json_at(finding, "pool.stopgap")), "set_default_executor");
}

/* Between them, these shapes use every part of a version's layout. */
static void assert_is_read(const char *python)
{
    const struct shape faults[] = {
        {.culprit = "result", .source = SHAPES, .marker = "awaits a result", .proven = true},
        {.culprit = "gather", .proven = true},
        {.culprit = "lock", .cause = "lock"},
        {.culprit = "rlock", .cause = "lock", .proven = true},
        {.culprit = "own_workers"},
        {.culprit = "simple_queue"},
    };
    FOR_EACH(fault, faults, COUNT_OF(faults)) {
        struct shape shape = *fault;
        shape.argv = command_with(python, fault->culprit, 3);
        shape.kind = "deadlock";
        shape.workers = 3;
        shape.culprit = NULL;
        assert_diagnosed(&shape);
    }
    assert_left_alone(&(struct shape){.argv = command_with(python, "busy", 3)});
}

#define VERSION(name, python)   \
    Test(python_versions, name) \
    {                           \
        assert_is_read(python); \
    }

VERSION(v3_11, "python3.11")
VERSION(v3_12, "python3.12")
VERSION(v3_13, "python3.13")
VERSION(v3_13_free_threaded, "python3.13t")
VERSION(v3_14, "python3.14")
VERSION(v3_14_free_threaded, "python3.14t")
VERSION(v3_15, "python3.15")

/* Its allocator gives each new future the address of the last. */
Test(python_versions, short_calls_to_another_pool_are_progress)
{
    assert_left_alone(&(struct shape){.argv = command_with("python3.15", "steps_elsewhere", 2)});
}

Test(python_versions, an_unknown_one_is_named_in_the_summary)
{
    struct process *host = START(.argv = ARGS(fixture("python3.99")));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, 0);
    assert_contains(process_describe(attach), "Python 3.99 cannot be read");
}
