/* The tasks of asyncio, and the locks, queues and pools that they wait for. */
#include "python_support.h"

#include "base/macros.h"

#define TASKS "tests/programs/python/tasks.py"
static const char SCRIPT[] = SOURCE_DIR "/" TASKS;

static void assert_only_the_fault_is_found(const char *python, const char *name, struct shape shape)
{
    struct process *twin = START(.via = VIA_CHECK, .argv = ARGS(python, SCRIPT, name, "fixed"),
                                 .options = ARGS(STALL));
    shape.argv = ARGS(python, SCRIPT, name);
    shape.source = TASKS;
    assert_diagnosed(&shape);
    assert_healthy(twin);
}

#define TWINS(name, python, finding, ...)                                              \
    Test(python_async, name)                                                           \
    {                                                                                  \
        assert_only_the_fault_is_found(python, #name,                                  \
                                       (struct shape){.kind = #finding, __VA_ARGS__}); \
    }
#define ANY interpreter("python3")

TWINS(semaphore, ANY, deadlock, .marker = "wants a second permit", .cause = "resource",
      .via = VIA_RUN)
TWINS(lock_cycle, ANY, deadlock, .culprit = "transfer")
TWINS(gather, ANY, deadlock, .culprit = "fan_out")
TWINS(wait, ANY, deadlock, .culprit = "fan_out")
TWINS(wait_for, ANY, starvation, .culprit = "with_children")
TWINS(by_hand, ANY, starvation, .marker = "keeps its permit")
TWINS(full_queue, ANY, deadlock, .marker = "finds no room", .workers = 3)
TWINS(through_a_thread, ANY, deadlock, .culprit = "through_a_thread")
TWINS(aiohttp_nested, interpreter_with("aiohttp"), deadlock, .marker = "wants a second connection")
TWINS(aiohttp_leak, interpreter_with("aiohttp"), deadlock, .marker = "is never released")
TWINS(anyio_limiter, interpreter_with("anyio"), deadlock, .culprit = "resize")
TWINS(asyncpg_nested, interpreter_with("asyncpg"), deadlock, .marker = "audits on a second")
TWINS(sqlalchemy_nested, interpreter_with("asyncpg, greenlet, sqlalchemy"), deadlock,
      .marker = "opens a second session")

Test(python_async, waits_that_hold_up_nobody_are_no_finding)
{
    assert_left_alone(&(struct shape){.argv = ARGS(ANY, SCRIPT, "at_rest")});
}

Test(python_async, a_hundred_thousand_tasks_are_read)
{
    struct process *host = START(.argv = ARGS(ANY, SCRIPT, "crowd"));
    await_output(host, "crowded");
    assert_culprit(await_finding(follow_until(host, "deadlock"), "deadlock"), "crawl");
}

Test(python_async, a_permit_that_is_never_given_back_is_a_suspect)
{
    struct process *host = START(.argv = ARGS(ANY, SCRIPT, "leak"));
    await_output(host, "leaked");
    assert_culprit_at(await_finding(start_attach(host->pid, ARGS(STALL)), "suspect"), TASKS,
                      "is never given back");
}

Test(python_async, a_server_whose_tasks_cannot_be_read_has_a_caveat)
{
    const char *script = "import socket, sys; sys.modules['gevent.hub'] = sys\n"
                         "server = socket.create_server(('127.0.0.1', 0)); print('ready'); input()";
    struct process *host = START(.argv = ARGS(ANY, "-uc", script));
    await_output(host, "ready");
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    await_exit(attach);
    assert_contains(process_describe(attach), "gevent's own stacks and queues cannot be read");
}

/* Between them, these shapes use every part of a version's layout. */
static void assert_is_read(const char *python)
{
    static const struct {
        const char *name, *kind, *marker;
    } faults[] = {
        {"task_group", "deadlock", "awaits its group"},
        {"shield", "deadlock", "awaits a shielded child"},
        {"timeout", "starvation", "awaits a child in time"},
        {"own_pool", "deadlock", "takes a spare"},
        {"workers", "deadlock", "awaits its own queue"},
        {"silent_peer", "starvation", "gets no answer"},
    };
    struct process *watchers[COUNT_OF(faults)];
    FOR_EACH(fault, faults, COUNT_OF(faults))
        watchers[fault - faults] = START(.via = VIA_CHECK, .options = ARGS(STALL),
                                         .argv = ARGS(python, SCRIPT, fault->name));
    FOR_EACH(fault, faults, COUNT_OF(faults))
        assert_culprit_at(await_finding(watchers[fault - faults], fault->kind), TASKS,
                          fault->marker);
}

#define VERSION(name, python)                \
    Test(python_async_versions, name)        \
    {                                        \
        assert_is_read(interpreter(python)); \
    }

VERSION(v3_11, "python3.11")
VERSION(v3_12, "python3.12")
VERSION(v3_13, "python3.13")
VERSION(v3_14_free_threaded, "python3.14t")
VERSION(v3_15, "python3.15")

Test(python_async_versions, the_newest_is_left_alone_when_healthy)
{
    assert_left_alone(
        &(struct shape){.argv = ARGS(interpreter("python3.15"), SCRIPT, "workers", "fixed")});
}
