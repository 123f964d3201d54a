#include "base/macros.h"
#include "capture/threads/glibc.h"
#include "capture/threads/syscalls.h"
#include "capture/threads/wait_frames.h"
#include "capture/waits/follow.h"
#include "support/random.h"

#include <criterion/criterion.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#define ADDRESS(object) ((uint64_t)(uintptr_t)(object))

enum { OWNER_TID = 2, WAITER_TID = 3, HOUR_S = 3600 };

/* This process is the target, with made-up threads whose arguments point into its memory. */
static struct snapshot snapshot;
static struct look_context look;
static struct thread threads[2];

static void open_scene(void)
{
    struct error error;
    snapshot_init(&snapshot, getpid(), "test");
    look = (struct look_context){.snapshot = &snapshot};
    look.target =
        target_open_live(getpid(), (struct live_access){.mem_fd = -1, .maps_fd = -1}, &error);
    cr_assert(look.target, "%s", error.message);
    threads[0].inner_tid = OWNER_TID;
    threads[1].inner_tid = WAITER_TID;
    snapshot.threads = threads;
    snapshot.thread_count = COUNT_OF(threads);
}

static void close_scene(void)
{
    target_close(look.target);
    snapshot_deinit(&snapshot);
}

TestSuite(native, .init = open_scene, .fini = close_scene);

#define CALL(number, ...) call((struct kernel_state){.syscall = number, .arguments = {__VA_ARGS__}})

static struct thread *call(struct kernel_state kernel)
{
    threads[1].kernel = kernel;
    threads[1].kernel.state = RUN_WAITING;
    native_classify_wait(&look, &threads[1]);
    return &threads[1];
}

static struct timespec from_now(clockid_t clock, time_t seconds)
{
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += seconds;
    return time;
}

Test(native, only_short_timeouts_expire)
{
    struct timespec second = {.tv_sec = 1}, hour = {.tv_sec = HOUR_S}, ever = {.tv_sec = INT64_MAX};
    cr_assert(CALL(SYS_clock_nanosleep, CLOCK_REALTIME, 0, ADDRESS(&second))->wait.expires);
    cr_assert_not(CALL(SYS_nanosleep, ADDRESS(&hour))->wait.expires);
    cr_assert_not(CALL(SYS_nanosleep, ADDRESS(&ever))->wait.expires);
    cr_assert_not(CALL(SYS_futex, 8, FUTEX_WAIT_PRIVATE, 0, 0)->wait.expires);
    cr_assert(CALL(SYS_epoll_wait, 3, 0, 1, 500)->wait.expires);
    cr_assert_not(CALL(SYS_epoll_wait, 3, 0, 1, UINT32_MAX)->wait.expires);
    cr_assert(CALL(SYS_nanosleep, 8)->wait.expires, "what cannot be read may be short");
}

Test(native, deadlines_are_read_by_their_own_clock)
{
    const uint64_t monotonic = FUTEX_WAIT_BITSET, realtime = monotonic | FUTEX_CLOCK_REALTIME;
    struct timespec soon = from_now(CLOCK_REALTIME, 1), late = from_now(CLOCK_MONOTONIC, HOUR_S);
    cr_assert(CALL(SYS_futex, 8, realtime, 0, ADDRESS(&soon))->wait.expires);
    cr_assert_not(CALL(SYS_futex, 8, monotonic, 0, ADDRESS(&late))->wait.expires);
    cr_assert(
        CALL(SYS_clock_nanosleep, CLOCK_REALTIME, TIMER_ABSTIME, ADDRESS(&soon))->wait.expires);
}

Test(native, restarted_calls_are_told_by_their_arguments)
{
    struct timespec second = {.tv_sec = 1};
    struct pollfd polled = {.fd = 7};
    uint64_t time = ADDRESS(&second), word = ADDRESS(&polled);
    cr_assert_eq(CALL(SYS_restart_syscall, CLOCK_REALTIME, 0, time)->wait.kind, WAIT_SLEEP);
    cr_assert_eq(CALL(SYS_restart_syscall, time, time)->wait.kind, WAIT_SLEEP);
    cr_assert_eq(CALL(SYS_restart_syscall, word, FUTEX_WAIT_PRIVATE, 0, time)->wait.object, word);
    cr_assert_eq(CALL(SYS_restart_syscall, word, 1, 500)->wait.fd, 7);
}

Test(native, a_poll_is_about_its_only_descriptor)
{
    fd_set set = {0};
    FD_SET(70, &set);
    cr_assert_eq(CALL(SYS_pselect6, 71, ADDRESS(&set))->wait.fd, 70);
    FD_SET(3, &set);
    cr_assert_eq(CALL(SYS_pselect6, 71, ADDRESS(&set))->wait.fd, -1);
    cr_assert_eq(CALL(SYS_poll, 0, 0, 10)->wait.kind, WAIT_SLEEP);
}

/* In a container, tids are as small as the other numbers that a futex may hold. */
Test(native, a_small_number_is_not_taken_for_a_thread)
{
    pthread_mutex_t mutex = {.__data = {.__lock = 2, .__owner = OWNER_TID, .__nusers = 1}};
    struct thread *waiter = CALL(SYS_futex, ADDRESS(&mutex), FUTEX_WAIT, 2);
    cr_assert_eq(glibc_lock_owner(look.target, waiter), OWNER_TID);
    cr_assert_null(glibc_join_target(&look, waiter));

    mutex.__data = (struct __pthread_mutex_s){.__lock = 2, .__owner = OWNER_TID};
    cr_assert_not(glibc_lock_owner(look.target, waiter),
                  "an internal lock, and whatever follows it");
}

Test(native, hidden_waits_are_not_taken_for_health)
{
    look.thorough = true;
    note_hidden_waits(&look);
    cr_assert_null(snapshot.caveats);
    FOR_EACH(thread, threads, COUNT_OF(threads))
        thread->kernel = (struct kernel_state){RUN_WAITING, .syscall = SYSCALL_UNKNOWN};
    note_hidden_waits(&look);
    cr_assert(snapshot.caveats && snapshot.caveats->blind);
}

Test(native, frames_sharpen_only_the_wait_in_progress)
{
    const struct frame future[] = {{.function = "pthread_cond_wait", .library = true},
                                   {.function = "QFutureInterfaceBase::waitForFinished"}};
    const struct frame helping[] = {future[0], {.function = "paint"}, future[1]};
    const struct frame relock[] = {{.function = "__lll_lock_wait"}, future[0], future[1]};
    cr_assert_eq(frames_wait_kind(&(struct stack){future, 2}, WAIT_FUTEX), WAIT_RESULT);
    cr_assert_eq(frames_wait_kind(&(struct stack){helping, 3}, WAIT_FUTEX), WAIT_CONDVAR);
    cr_assert_eq(frames_wait_kind(&(struct stack){relock, 3}, WAIT_FUTEX), WAIT_LOCK);
    cr_assert_eq(frames_wait_kind(&(struct stack){future, 2}, WAIT_ROOM), WAIT_ROOM);
}
