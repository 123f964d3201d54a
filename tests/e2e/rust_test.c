/* rayon, tokio and the threadpool crate. */
#include "runtimes_support.h"

#include "base/macros.h"

#define SHAPES "tests/programs/rust/shapes.rs"

static const char *const *command_for(const char *name, int workers, bool healthy)
{
    (void)healthy;
    return keep_args(ARGS(fixture("rust_shapes"), shape_name(name), textf("%d", workers)));
}

FAULT(rust, rayon_recv, deadlock, 4, .source = SHAPES, .marker = "// receives",
      .fix = "rayon::join()", .via = VIA_PRELOAD)
FAULT(rust, rayon_poll, deadlock, 2, .culprit = "poll_for_job", .via = VIA_RUN)
FAULT(rust, rayon_global, deadlock, 9, .culprit = "receive_from_job")
FAULT(rust, rayon_sleep, starvation, 3, .source = SHAPES, .marker = "// sleeps")
FAULT(rust, rayon_fed_from_outside, starvation, 3)
FAULT(rust, tokio_block_on, deadlock, 4, .source = SHAPES, .marker = "blocks on a task",
      .fix = ".await", .via = VIA_PRELOAD)
FAULT(rust, tokio_sleep, starvation, 2, .culprit = "nap", .fix = "spawn_blocking()")
FAULT(rust, threadpool_recv, deadlock, 3, .culprit = "receive_from_pool")
FAULT(rust, threadpool_sleep, starvation, 2, .culprit = "nap")

HEALTHY(rust, rayon_idle, 4)
HEALTHY(rust, rayon_join, 2, .via = VIA_PRELOAD, .only_computes = true)
HEALTHY(rust, rayon_scope, 2)
HEALTHY(rust, rayon_install, 2)
HEALTHY(rust, rayon_short_sleeps, 3)
HEALTHY(rust, rayon_one_busy, 3)
HEALTHY(rust, tokio_idle, 4)
HEALTHY(rust, tokio_await, 2)
HEALTHY(rust, tokio_in_place, 3)
HEALTHY(rust, tokio_in_place_block_on, 2)
HEALTHY(rust, tokio_spawn_blocking, 2)
HEALTHY(rust, tokio_blocking_full, 3)
HEALTHY(rust, tokio_blocking_steady, 2)
HEALTHY(rust, tokio_one_busy, 3)
HEALTHY(rust, threadpool_full, 3)
HEALTHY(rust, threadpool_idle, 3)

Test(rust, a_core_shows_the_queue_of_rayon)
{
    struct process *host =
        START(.argv = command_for("rayon_recv", 2, false), .env = ARGS("MALLOC_ARENA_MAX=1"));
    json_t *finding = diagnose_core_of(host);
    assert_json_int(finding, "pool.queued", 2);
    assert_culprit_at(finding, SHAPES, "// receives");
}

static struct process *start_stripped(const char *shape)
{
    const char *copy = scratch("stripped");
    assert_status(RUN(.argv = ARGS(program("strip"), "-o", copy, fixture("rust_shapes"))), 0);
    return START(.argv = ARGS(copy, shape, "3"));
}

Test(rust, stripped_programs_get_their_verdicts)
{
    assert_json_int(findings(follow_until(start_stripped("rayon-recv"), "deadlock")),
                    "0.pool.workers", 3);
    assert_json_int(findings(follow_until(start_stripped("tokio-sleep"), "starvation")),
                    "0.pool.workers", 3);
}

static bool has_finding(struct process *attach, void *unused)
{
    (void)unused;
    return json_array_size(findings(attach)) > 0;
}

static struct process *await_any_finding(const struct process *host)
{
    struct process *attach = start_attach(host->pid, ARGS(STALL, "follow"));
    await_condition(attach, has_finding, NULL, "a finding");
    return attach;
}

/* The runtime's own workers run as tasks of this pool, so its size is not asserted. */
Test(rust, the_blocking_pool_of_tokio_is_found)
{
    const char *const faults[][2] = {{"tokio_blocking_nested", "block_on_blocking_task"},
                                     {"tokio_blocking_sleep", "nap"}};
    FOR_EACH(fault, faults, COUNT_OF(faults)) {
        struct process *host = START(.argv = command_for((*fault)[0], 3, false));
        json_t *found = findings(await_any_finding(host));
        assert_json_text(found, "0.pool.library", "tokio blocking pool");
        assert_culprit(json_at(found, "0"), (*fault)[1]);
    }
}
