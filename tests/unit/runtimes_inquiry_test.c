/* When a runtime is asked for its stacks, and what counts as progress. */
#include "base/macros.h"
#include "runtimes/managed/inquiry.h"
#include "stacks_probe.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MANY_LOOKS = 50 };

/* A made-up runtime with one worker, whose timeout lies in this process's memory. */
static struct inquiry inquiry;
static struct target *target;
static enum activity activity;
static int64_t queued;
static uint64_t wakeups;
static int64_t stall_ms;
static struct timespec timeout;
static int questions;

static bool is_service(const char *name)
{
    return !name;
}

static enum reading read_pools(struct inquiry *self, struct look_context *look, struct error *error)
{
    (void)error;
    struct pool *pool = snapshot_add_pool(look->snapshot, 1, "pool");
    pool->queued = queued;
    pool_add_worker(pool, look->snapshot->threads, activity);
    self->task_waits = activity == ACTIVITY_BLOCKED;
    return READING_DONE;
}

static bool ask(struct inquiry *self, struct look_context *look, struct error *error)
{
    (void)self, (void)look, (void)error;
    return ++questions;
}

static void trace_waits(struct inquiry *self, struct look_context *look)
{
    (void)self, (void)look;
}

static void start_runtime(void)
{
    static const struct runtime RUNTIME = {
        .is_service = is_service, .read_pools = read_pools, .ask = ask, .trace_waits = trace_waits};
    inquiry_init(&inquiry, &RUNTIME);
    target = open_live(getpid(), OWN_ACCESS);
    activity = ACTIVITY_BLOCKED;
    queued = 1;
}

static void stop_runtime(void)
{
    inquiry_deinit(&inquiry);
    target_close(target);
}

TestSuite(inquiry, .init = start_runtime, .fini = stop_runtime);

/* Returns the pool's progress. */
static uint64_t look(bool asked)
{
    struct thread worker = {
        .tid = 2,
        .inner_tid = 2,
        .name = "worker",
        .kernel = {RUN_WAITING,
                   SYS_futex,
                   {0, FUTEX_WAIT, 0, (uintptr_t)&timeout},
                   .wakeups = wakeups},
        .wait = {.kind = WAIT_FUTEX, .fd = -1, .expires = true},
    };
    struct snapshot snapshot;
    snapshot_init(&snapshot, 1, "host");
    snapshot.threads = &worker;
    snapshot.thread_count = 1;
    inquiry_look(&inquiry, &(struct look_context){.target = target,
                                                  .snapshot = &snapshot,
                                                  .thorough = asked,
                                                  .stall_ms = stall_ms});
    cr_assert(worker.managed);
    uint64_t progress = snapshot.pools->progress;
    snapshot_deinit(&snapshot);
    return progress;
}

Test(inquiry, an_idle_or_busy_runtime_is_never_asked)
{
    for (int i = 0; i < MANY_LOOKS; i++, wakeups++) {
        activity = i % 2 ? ACTIVITY_IDLE : ACTIVITY_RUNNING;
        look(true);
    }
    cr_assert_eq(questions, 0);
}

Test(inquiry, with_nothing_queued_it_is_asked_only_on_demand)
{
    queued = 0;
    look(false);
    cr_assert_eq(questions, 0);
    look(true);
    cr_assert_eq(questions, 1);
}

Test(inquiry, it_is_not_asked_before_the_stall_time)
{
    stall_ms = 3600000;
    for (int i = 0; i < MANY_LOOKS; i++)
        look(false);
    cr_assert_eq(questions, 0);
}

Test(inquiry, one_that_stands_still_is_asked_once)
{
    for (int i = 0; i < MANY_LOOKS; i++) {
        look(false);
        inquiry.asked_ms -= inquiry.patience_ms;
    }
    cr_assert_eq(questions, 1);
}

Test(inquiry, one_that_polls_is_asked_ever_more_rarely)
{
    for (int64_t patience_ms = 1000; patience_ms <= 64000; patience_ms *= 2, wakeups++) {
        look(false);
        cr_assert_eq(inquiry.patience_ms, patience_ms);
        inquiry.asked_ms -= patience_ms;
    }
    inquiry.asked_ms += inquiry.patience_ms;
    int before = questions;
    look(false);
    cr_assert_eq(questions, before);
}

Test(inquiry, a_wait_that_ends_before_its_timeout_is_progress)
{
    timeout.tv_sec = 50;
    uint64_t before = look(false);
    cr_assert_eq(look(false), before);
    wakeups++;
    cr_assert_neq(look(false), before);
}

Test(inquiry, a_timeout_is_no_progress)
{
    timeout.tv_nsec = 1000000;
    uint64_t before = look(false);
    wakeups++;
    cr_assert_eq(look(false), before);
}
