/* libuv's pool in Node.js. */
#include "runtimes_support.h"

#include <stdlib.h>

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    (void)healthy;
    setenv("UV_THREADPOOL_SIZE", textf("%d", workers), true);
    return keep_args(
        ARGS(program("node"), SOURCE_DIR "/tests/programs/node/shapes.js", shape_name(name)));
}

FAULT(node, open_readers, deadlock, 4, .fix = "O_NONBLOCK", .via = VIA_PRELOAD)
FAULT(node, open_writers, deadlock, 1, .via = VIA_RUN)
FAULT(node, reads, deadlock, 16)
FAULT(node, silent_pipes, starvation, 3, .fix = "off this pool")

HEALTHY(node, idle, 4, .via = VIA_PRELOAD)
HEALTHY(node, busy, 2, .only_computes = true)
HEALTHY(node, short_calls, 4)
HEALTHY(node, nothing_queued, 4)
HEALTHY(node, one_free, 3)
HEALTHY(node, one_computing, 3)

Test(node, the_call_and_each_path_are_shown)
{
    struct process *host = START(.argv = command_for("open_readers", 2, false));
    json_t *finding = await_finding(follow_until(host, "deadlock"), "deadlock");
    const char *detail = json_string_value(json_at(finding, "pool.waiters.0.detail"));
    assert_contains(detail, textf("open fifo-%d-0", host->pid));
    assert_contains(detail, textf("open fifo-%d-1", host->pid));
}

Test(node, name_lookups_starve_on_their_half_of_the_pool)
{
    assert_diagnosed(&(struct shape){.argv = command_for("lookups", 6, false),
                                     .env = ARGS(textf("LD_PRELOAD=%s", fixture("slow_resolver"))),
                                     .kind = "starvation",
                                     .workers = 3,
                                     .fix = "dns.resolve()"});
}

#define PROMISES "tests/programs/node/promises.js"

static const char *const *promises_on(const char *node, const char *name)
{
    return keep_args(ARGS(program(node), textf("%s/%s", SOURCE_DIR, PROMISES), name, "3"));
}

static void assert_starves(const char *node, const char *name, const char *marker)
{
    assert_diagnosed(&(struct shape){.argv = promises_on(node, name),
                                     .via = VIA_RUN,
                                     .kind = "starvation",
                                     .source = PROMISES,
                                     .marker = marker});
}

static void assert_is_silent(const char *node, const char *name)
{
    struct process *host = START(.argv = promises_on(node, name));
    await_output(host, "ready");
    assert_no_finding(start_attach(host->pid, ARGS(STALL, "follow")));
}

#define VERSION(name, command)                                           \
    Test(node, name##_shows_the_line_that_blocks_its_loop)               \
    {                                                                    \
        assert_starves(command, "blocked-loop", "blocks the loop");      \
    }                                                                    \
    Test(node, name##_shows_who_holds_a_pool_of_promises)                \
    {                                                                    \
        assert_starves(command, "silent-backend", "the silent backend"); \
    }                                                                    \
    Test(node, name##_may_work_off_a_queue_of_promises)                  \
    {                                                                    \
        assert_is_silent(command, "draining");                           \
    }

VERSION(the_oldest, "node12")
VERSION(the_installed, "node")
VERSION(the_newest, "node26")

/* Up to Node 18, V8 makes its code writable only while it compiles. */
Test(node, one_that_protects_its_code_is_read)
{
    assert_starves("node18", "silent-backend", "the silent backend");
}

Test(node, a_heap_that_keeps_changing_is_read)
{
    assert_starves("node", "busy-server", "the silent backend");
}

Test(node, a_full_pool_that_nobody_waits_for_is_healthy)
{
    assert_is_silent("node", "none-waits");
}

Test(node, slow_steps_of_one_function_are_no_pool)
{
    assert_is_silent("node", "no-pool");
}
