/* The registers of a live thread. BPF reads those of one that sleeps, and it notices nothing.
 *
 * Stopping a thread is never harmless, so that needs the ptrace option. A timed wait resumes by
 * restart_syscall, which the host's seccomp filter may kill on; a blocking write may come back
 * short; and a signal that the host ignores is queued meanwhile, and may fail another thread's
 * epoll_wait. */
#include "capture/target/live/live.h"

#include "base/macros.h"
#include "base/syscall_probe.h"
#include "base/vfork.h"
#include "capture/target/live/task_iterator.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A thread that runs may change any of its stack. A poller changes only its innermost frames. */
enum { RUNNER_STACK_BYTES = 512 << 10, POLLER_STACK_BYTES = 2 << 10 };

struct capture_request {
    struct target *target;
    pid_t tid;
    const struct kernel_state *wait; /* that it must still be in; or NULL */
    struct capture *capture;
    size_t stack_bytes;
    bool done;
};

/* Reading it also shows that the thread is still this process's. */
static bool is_as_expected(const struct capture_request *request)
{
    struct thread now = {.tid = request->tid};
    if (!request->wait)
        return target_time_thread(request->target, &now);
    return target_await_rest(request->target, &now, request->wait);
}

static void copy_thread(struct capture_request *request, const saved_registers *saved,
                        uint64_t thread_pointer)
{
    struct capture *capture = request->capture;
    struct kernel_state now = kernel_state_from_registers(saved);
    capture->registers = registers_from_kernel(saved);
    capture->thread_pointer = thread_pointer;
    capture->stack_address = capture->registers.values[REGISTER_SP] - RED_ZONE_BYTES;
    if (capture->stack)
        capture->stack_size = target_read_some(request->target, capture->stack_address,
                                               capture->stack, request->stack_bytes);
    request->done = !request->wait || kernel_is_in_same_call(&now, request->wait);
}

/* A poller may wake at any moment, and is then tried again. */
static void read_sleeper(struct capture_request *request)
{
    enum { TRIES = 8 };
    struct task_row row;
    for (int try = 0; try < TRIES && !request->done; try++) {
        if (!is_as_expected(request))
            return;
        if (request->wait->syscall == SYS_sched_yield) { /* it never keeps still */
            if (live_catch_yielder(request->tid, &row))
                copy_thread(request, &row.saved, row.thread_pointer);
            continue;
        }
        if (!task_iterator_read_thread(request->tid, &row))
            return;
        if (task_row_state(&row).state != RUN_WAITING)
            continue;
        copy_thread(request, &row.saved, row.thread_pointer);
        struct thread after = {.tid = request->tid};
        request->done &=
            target_time_thread(request->target, &after) && after.kernel.wakeups == row.wakeups;
    }
}

/* Only the tracer's end can let go of a thread that is in an uninterruptible wait, or that a
 * stopped tracer holds. SIGKILL ends even a stopped process. */
static bool limit_own_life(void)
{
    enum { LIFE_NS = 500000000 };
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec life = {.it_value.tv_nsec = LIFE_NS};
    int timer;
    return syscall(SYS_timer_create, CLOCK_MONOTONIC, &death, &timer) == 0 &&
           syscall(SYS_timer_settime, timer, 0, &life, NULL) == 0;
}

/* It leaves the stop uncollected: were it killed, a signal that caused that is still delivered. */
static int be_tracer(void *argument)
{
    struct capture_request *request = argument;
    siginfo_t stop;
    if (setpgid(0, 0) != 0 || !limit_own_life() || ptrace(PTRACE_SEIZE, request->tid, 0, 0) != 0 ||
        ptrace(PTRACE_INTERRUPT, request->tid, 0, 0) != 0 ||
        waitid(P_PID, request->tid, &stop, WSTOPPED | WNOWAIT | __WALL) != 0)
        return 0;
    bool by_signal = stop.si_status >> 8 != PTRACE_EVENT_STOP;
    saved_registers saved;
    if (read_stopped_thread(request->tid, !by_signal, &saved))
        copy_thread(request, &saved, *thread_pointer(&saved));
    ptrace(PTRACE_DETACH, request->tid, 0, by_signal ? (long)stop.si_status : 0L);
    return 0;
}

static bool may_trace(struct target *target)
{
    return live_of(target)->ptrace && syscall_probe(SYS_ptrace, PTRACE_SEIZE) == SYSCALL_ALLOWED;
}

/* Where a call that a stop has failed cannot be made again, a thread is stopped only in a wait that
 * the kernel restarts by itself. That leaves out epoll_wait, sockets, and a thread that is running
 * and may be about to enter either. */
static bool survives_a_stop(const struct capture_request *request)
{
    struct thread now = {.tid = request->tid};
    if (STOPS_ARE_HARMLESS)
        return true;
    if (!target_inspect_thread(request->target, NULL, &now) || now.kernel.state != RUN_WAITING)
        return false;
    static const long RESTARTED[] = {SYS_futex,  SYS_nanosleep,      SYS_clock_nanosleep,
                                     SYS_ppoll,  SYS_pselect6,       SYS_wait4,
                                     SYS_waitid, SYS_restart_syscall};
    FOR_EACH(call, RESTARTED, COUNT_OF(RESTARTED))
        if (now.kernel.syscall == *call)
            return true;
    return false;
}

/* The tracer shares our memory, but is a process in a group of its own. So it goes on, and lets the
 * thread go, whatever stops or kills us. */
static void stop_and_read(struct capture_request *request)
{
    if (!may_trace(request->target) || !is_as_expected(request) || !survives_a_stop(request))
        return;
    pid_t tracer = vfork_call(be_tracer, request, CLONE_FILES);
    if (tracer > 0)
        TEMP_FAILURE_RETRY(waitpid(tracer, NULL, __WCLONE));
    request->capture->was_stopped = true;
}

static bool serve(struct capture_request request)
{
    request.capture->stack = request.stack_bytes ? xmalloc(request.stack_bytes) : NULL;
    if (request.wait && task_iterator_is_available())
        read_sleeper(&request);
    if (!request.done)
        stop_and_read(&request);
    if (!request.done) {
        free(request.capture->stack);
        request.capture->stack = NULL;
    }
    return request.done;
}

bool live_capture_thread(struct target *target, pid_t tid, struct capture *capture)
{
    return may_trace(target) &&
           serve((struct capture_request){target, tid, NULL, capture, RUNNER_STACK_BYTES, false});
}

bool live_capture_sleeper(struct target *target, const struct thread *thread,
                          struct capture *capture)
{
    return thread->kernel.state == RUN_WAITING &&
           serve((struct capture_request){target, thread->tid, &thread->kernel, capture,
                                          thread->wait.expires ? POLLER_STACK_BYTES : 0, false});
}

bool live_shows_registers(struct target *target)
{
    return may_trace(target) || task_iterator_is_available();
}

uint64_t live_robust_list(struct target *target, pid_t tid)
{
    (void)target;
    uint64_t head = 0;
    size_t size;
    if (syscall_probe(SYS_get_robust_list, -1) == SYSCALL_ALLOWED)
        syscall(SYS_get_robust_list, tid, &head, &size);
    return head;
}
