/* Python's ThreadPoolExecutor. */
#include "runtimes_support.h"

#include "base/macros.h"

#define SHAPES "tests/programs/python/shapes.py"

/* A version manager puts scripts on PATH, even for the versions that it will not run.
 * tomllib came with 3.11. */
static const char *interpreter(const char *name)
{
    struct process *asked = RUN(.argv = ARGS(program(name), "-c",
                                             "import sys, tomllib; print(sys.executable, end='')"));
    if (asked->status != 0)
        cr_skip_test("%s does not run, or is older than 3.11", name);
    return process_stdout(asked);
}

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
FAULT(python, wait_all, deadlock, 3, .culprit = "wait_all")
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
FAULT(python, consumers_first, deadlock, 3, .culprit = "Queue.get")
FAULT(python, to_thread, deadlock, 3, .culprit = "call_back_into_loop", .fix = "coroutine")
FAULT(python, own_loop, deadlock, 2, .culprit = "own_loop", .fix = "event loop")

FAULT(python, async_timeout, starvation, 2, .culprit = "call_back_into_loop")
FAULT(python, nap, starvation, 4, .source = SHAPES, .marker = "# sleeps", .fix = "Timer")
FAULT(python, sleep_loop, starvation, 2, .culprit = "sleep_loop")
FAULT(python, silent_socket, starvation, 2, .culprit = "silent_socket")
FAULT(python, slow_other_pool, starvation, 2, .culprit = "slow_other_pool")
FAULT(python, fire_and_forget, starvation, 2, .culprit = "fire_and_forget")
FAULT(python, flag_retry, starvation, 2, .culprit = "flag_retry")
FAULT(python, timed_result, starvation, 2, .culprit = "timed_result")
FAULT(python, first_of_mixed, starvation, 2, .culprit = "first_of_mixed")
FAULT(python, gate, starvation, 3, .culprit = "Event.wait")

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

Test(python, attach_finds_running_tasks_that_wait_for_each_other)
{
    struct process *host = START(.argv = command_for("ring", 3, false));
    assert_frame(findings(follow_until(host, "deadlock")), "wait_for_neighbour");
}

Test(python, a_core_shows_the_guilty_line)
{
    struct process *host =
        START(.argv = command_for("result", 2, false), .env = ARGS("MALLOC_ARENA_MAX=1"));
    json_t *finding = diagnose_core_of(host);
    assert_json_text(finding, "kind", "deadlock");
    assert_frame_at(finding, SHAPES, "awaits a result");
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

Test(python_versions, an_unknown_one_is_named_in_the_summary)
{
    struct process *host = START(.argv = ARGS(fixture("python3.99")));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    assert_status(attach, 0);
    assert_contains(process_describe(attach), "Python 3.99 cannot be read");
}
