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

HEALTHY(node, idle, 4)
HEALTHY(node, busy, 2, .via = VIA_PRELOAD)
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
