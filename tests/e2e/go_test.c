/* Go's workers, permits, locks and connections, on the oldest and the newest version. */
#include "runtimes_support.h"

#include "base/macros.h"

#define SHAPES "tests/programs/go/shapes.go"
#define DATABASE "tests/programs/go/database.go"

static const char *const VERSIONS[] = {"go_oldest", "go_newest"};

static const char *const *command_with(const char *build, const char *name, int count, bool healthy)
{
    return keep_args(
        ARGS(fixture(build), shape_name(name), textf("%d", count), healthy ? HEALTHY_MS : NULL));
}

#define GO_FAULT(name, finding, count, ...)                                                     \
    Test(go, name)                                                                              \
    {                                                                                           \
        FOR_EACH(build, VERSIONS, COUNT_OF(VERSIONS))                                           \
            assert_diagnosed(&(struct shape){.argv = command_with(*build, #name, count, false), \
                                             .kind = #finding,                                  \
                                             __VA_ARGS__});                                     \
    }
#define GO_HEALTHY(name, count)                                                                   \
    Test(go, name)                                                                                \
    {                                                                                             \
        FOR_EACH(build, VERSIONS, COUNT_OF(VERSIONS))                                             \
            assert_left_alone(&(struct shape){.argv = command_with(*build, #name, count, true)}); \
    }
#define AT(file, text) .source = (file), .marker = (text)

GO_FAULT(nested_jobs, deadlock, 4, AT(SHAPES, "// awaits a job\n"), .workers = 4, .via = VIA_RUN)
GO_FAULT(condition, deadlock, 3, AT(SHAPES, "awaits a condition"), .workers = 3)
GO_FAULT(own_queue, deadlock, 3, AT(SHAPES, "sends to its own queue"), .workers = 3)
GO_FAULT(permits, deadlock, 4, AT(SHAPES, "takes a second slot"), .workers = 4)
GO_FAULT(tokens, deadlock, 2, AT(SHAPES, "borrows a buffer"), .workers = 2)
GO_FAULT(lock_order, deadlock, 3, AT(SHAPES, "takes the second lock"))
GO_FAULT(read_twice, deadlock, 1, AT(SHAPES, "reads again"))
GO_FAULT(send_under_lock, deadlock, 1, AT(SHAPES, "sends under the lock"))
GO_FAULT(wait_group, deadlock, 3, .culprit = "waitBeforeReading")
GO_FAULT(nested_queries, deadlock, 3, AT(DATABASE, "needs a second connection"), .workers = 3)
GO_FAULT(open_rows, deadlock, 2, AT(DATABASE, "finds none left"))
GO_FAULT(deadline, starvation, 2, AT(SHAPES, "or a deadline"), .workers = 2)
GO_FAULT(sleep, starvation, 2, AT(SHAPES, "// sleeps"), .workers = 2)
GO_FAULT(unread_log, starvation, 4, AT(SHAPES, "writes to the log"), .workers = 1)

GO_HEALTHY(busy, 3)
GO_HEALTHY(busy_database, 2)
GO_HEALTHY(parked, 2)

Test(go, with_cgo)
{
    assert_diagnosed(&(struct shape){.argv = command_with("go_oldest_cgo", "in_c", 2, false),
                                     .kind = "starvation",
                                     .workers = 2,
                                     AT("tests/programs/go/native.go", "sleeps in C")});
    assert_diagnosed(&(struct shape){.argv = command_with("go_newest_cgo", "permits", 2, false),
                                     .kind = "deadlock",
                                     .workers = 2,
                                     .culprit = "nestedPermits"});
}

Test(go, in_a_core)
{
    json_t *finding =
        diagnose_core_of(START(.argv = command_with("go_newest", "nested_jobs", 3, false)));
    assert_json_text(finding, "kind", "deadlock");
    assert_json_int(finding, "pool.workers", 3);
    assert_culprit_at(finding, SHAPES, "// awaits a job\n");
}

Test(go, among_many_goroutines)
{
    struct process *host = START(.argv = command_with("go_newest", "many", 20000, false));
    await_output(host, "ready");
    assert_json_int(await_finding(start_attach(host->pid, NULL), "deadlock"), "pool.workers", 4);
}

Test(go, a_goroutine_may_be_deadlocked_with_a_child)
{
    FOR_EACH(build, VERSIONS, COUNT_OF(VERSIONS))
        assert_culprit_at(find_cycle(command_with(*build, "unread_child", 1, false)), SHAPES,
                          "does not read the pipe");
}
