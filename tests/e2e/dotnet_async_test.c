/* .NET's suspended async methods, and the semaphores, channels and connections that they await. */
#include "runtimes_support.h"

#include <stdlib.h>

#define AWAITS "tests/programs/dotnet/Awaits.cs"

/* A runtime that is killed leaves its sockets there. */
static void use_own_tmpdir(void)
{
    setenv("TMPDIR", scratch(""), true);
}

TestSuite(dotnet_async, .init = use_own_tmpdir);

/* The oldest runs a Debug build, whose state machines are classes. */
#define OLDEST "dotnet8"
#define NEWEST "dotnet"

static struct process *start(const char *dotnet, enum via via, const char *shape, const char *mode)
{
    const char *assembly = textf("%s.dll", fixture(textf("%s_awaits", dotnet)));
    return START(.via = via, .argv = ARGS(program(dotnet), assembly, shape, mode),
                 .options = via ? ARGS(STALL) : NULL);
}

static void assert_only_the_fault_is_found(const char *dotnet, const char *shape, const char *kind,
                                           const char *marker)
{
    struct process *twin = start(dotnet, VIA_CHECK, shape, "fixed");
    struct process *host = start(dotnet, 0, shape, NULL);
    await_output(host, "started");
    assert_culprit_at(await_finding(follow_until(host, kind), kind), AWAITS, marker);
    assert_healthy(twin);
}

#define TWINS(dotnet, shape, kind, marker)                             \
    Test(dotnet_async, shape##_on_##dotnet)                            \
    {                                                                  \
        assert_only_the_fault_is_found(dotnet, #shape, #kind, marker); \
    }

TWINS(NEWEST, semaphore, deadlock, "wants a second permit")
TWINS(OLDEST, when_all, deadlock, "awaits under its permit")
TWINS(NEWEST, own_lock, deadlock, "enters again")
TWINS(NEWEST, timeout, starvation, "would give up")
TWINS(NEWEST, slow_holders, starvation, "keeps its permit")
TWINS(NEWEST, sync_over_async, deadlock, "blocks under its permit")
TWINS(NEWEST, full_channel, deadlock, "finds no room")
TWINS(OLDEST, slow_readers, starvation, "keeps its permit")
TWINS(NEWEST, slow_reader, starvation, "keeps its permit")
TWINS(NEWEST, http_nested, deadlock, "wants a second connection")
TWINS(OLDEST, http_nested, deadlock, "wants a second connection")
TWINS(NEWEST, http_leak, deadlock, "is never disposed of")

Test(dotnet_async, waits_that_hold_up_nobody_are_no_finding)
{
    assert_healthy(start(NEWEST, VIA_CHECK, "at_rest", NULL));
}

Test(dotnet_async, a_heap_too_large_to_search_leaves_a_caveat)
{
    struct process *host = start(NEWEST, 0, "large_heap", NULL);
    await_output(host, "started");
    struct process *attach = start_attach(host->pid, ARGS(STALL));
    await_exit(attach);
    assert_contains(process_describe(attach), "the heap is too large to search");
}
