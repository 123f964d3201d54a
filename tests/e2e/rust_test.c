/* rayon, tokio and the threadpool crate. */
#include "runtimes_support.h"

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
FAULT(rust, tokio_sleep, starvation, 2, .culprit = "nap", .fix = "tokio::time::sleep")
FAULT(rust, tokio_blocking_nested, deadlock, 3, .culprit = "block_on_blocking_task")
FAULT(rust, tokio_blocking_sleep, starvation, 5, .culprit = "nap")
FAULT(rust, threadpool_recv, deadlock, 3, .culprit = "receive_from_pool")
FAULT(rust, threadpool_sleep, starvation, 2, .culprit = "nap")

HEALTHY(rust, rayon_idle, 4)
HEALTHY(rust, rayon_join, 2, .via = VIA_PRELOAD)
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
    assert_frame_at(finding, SHAPES, "// receives");
}

static struct process *start_stripped(const char *shape)
{
    const char *copy = scratch("stripped");
    assert_status(RUN(.argv = ARGS(program("strip"), "-o", copy, fixture("rust_shapes"))), 0);
    return START(.argv = ARGS(copy, shape, "3"));
}

Test(rust, rayon_is_read_without_symbols)
{
    json_t *found = findings(follow_until(start_stripped("rayon-recv"), "deadlock"));
    assert_json_text(found, "0.pool.library", "rayon");
}

Test(rust, tokio_without_symbols_is_not_called_healthy)
{
    struct process *host = start_stripped("tokio-sleep");
    await_output(start_attach(host->pid, ARGS(STALL, "follow")), "it is stripped");
}
