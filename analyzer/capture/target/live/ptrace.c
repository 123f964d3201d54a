/* Stops one thread for as long as it takes to copy its registers. The kernel lets a seized thread
 * go when its tracer ends, so nothing stays stopped if we are killed. */
#include "capture/target/live/live.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/syscall_probe.h"

#include <libiberty/libiberty.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 500, POLL_US = 20 };
/* A thread that runs may change any of its stack. A poller changes only its innermost frames. */
enum { RUNNER_STACK_BYTES = 512 << 10, POLLER_STACK_BYTES = 2 << 10 };

struct stop_request {
    struct target *target;
    pid_t tid;
    const struct kernel_state *wait; /* that it must still be in; or NULL */
    struct capture *capture;
    size_t stack_bytes;
    bool done;
};

/* Leaves the stop uncollected: were we killed now, a signal that caused it is still delivered. */
static bool await_stop(pid_t tid, siginfo_t *stop)
{
    for (int64_t deadline = monotonic_ms() + PATIENCE_MS; monotonic_ms() < deadline;) {
        *stop = (siginfo_t){0};
        if (waitid(P_PID, tid, stop, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0)
            return false;
        if (stop->si_pid)
            return true;
        usleep(POLL_US);
    }
    return false;
}

/* Reading it also shows that the thread is still this process's. */
static bool is_as_expected(const struct stop_request *request)
{
    struct thread now = {.tid = request->tid};
    if (!request->wait)
        return target_time_thread(request->target, &now);
    return target_await_rest(request->target, &now, request->wait);
}

static void copy_thread(struct stop_request *request, const struct user_regs_struct *saved)
{
    struct capture *capture = request->capture;
    struct kernel_state now = kernel_state_from_registers(saved);
    request->done = !request->wait || kernel_is_in_same_call(&now, request->wait);
    capture->registers = registers_from_kernel(saved);
    capture->thread_pointer = thread_pointer(saved);
    capture->stack_address = capture->registers.values[REGISTER_SP] - RED_ZONE_BYTES;
    if (capture->stack)
        capture->stack_size = target_read_some(request->target, capture->stack_address,
                                               capture->stack, request->stack_bytes);
}

static void *stop_and_copy(void *argument)
{
    struct stop_request *request = argument;
    siginfo_t stop;
    if (!is_as_expected(request) || ptrace(PTRACE_SEIZE, request->tid, 0, 0) != 0 ||
        ptrace(PTRACE_INTERRUPT, request->tid, 0, 0) != 0 || !await_stop(request->tid, &stop))
        return NULL;
    bool by_signal = stop.si_status >> 8 != PTRACE_EVENT_STOP;
    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGS, request->tid, 0, &saved) == 0) {
        copy_thread(request, &saved);
        /* It may just have gone on to a call that the kernel would fail, such as epoll_wait(). */
        if (!by_signal && restart_if_interrupted(&saved))
            ptrace(PTRACE_SETREGS, request->tid, 0, &saved);
    }
    ptrace(PTRACE_DETACH, request->tid, 0, by_signal ? (long)stop.si_status : 0L);
    return NULL;
}

/* The tracer is a thread of its own, because only its end can let go of a thread that is in an
 * uninterruptible wait and so never stops. */
static bool trace(struct stop_request request)
{
    pthread_t tracer;
    request.capture->stack = request.stack_bytes ? xmalloc(request.stack_bytes) : NULL;
    if (syscall_probe(SYS_ptrace, PTRACE_SEIZE) == SYSCALL_ALLOWED &&
        pthread_create(&tracer, NULL, stop_and_copy, &request) == 0)
        pthread_join(tracer, NULL);
    if (!request.done) {
        free(request.capture->stack);
        request.capture->stack = NULL;
    }
    return request.done;
}

bool live_capture_thread(struct target *target, pid_t tid, struct capture *capture)
{
    return live_of(target)->ptrace &&
           trace((struct stop_request){target, tid, NULL, capture, RUNNER_STACK_BYTES, false});
}

/* After a stop the kernel resumes these with what is left of their timeouts. It fails the calls
 * that signal(7) lists, which include those on a socket with a timeout, and cuts a write short. */
static bool resumes_unseen(struct target *target, const struct kernel_state *kernel)
{
    static const long calls[] = {
        SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_poll,
        SYS_ppoll, SYS_select,    SYS_pselect6,        SYS_wait4,           SYS_waitid,
        SYS_pause, SYS_flock,     SYS_rt_sigsuspend,
    };
    FOR_EACH(call, calls, COUNT_OF(calls))
        if (kernel->syscall == *call)
            return true;
    struct descriptor source;
    return (kernel->syscall == SYS_read || kernel->syscall == SYS_readv) &&
           target_describe_fd(target, (int)kernel->arguments[0], &source) &&
           (source.kind == DESCRIPTOR_PIPE || source.kind == DESCRIPTOR_EVENTFD);
}

bool live_capture_sleeper(struct target *target, const struct thread *thread,
                          struct capture *capture)
{
    return thread->kernel.state == RUN_WAITING && resumes_unseen(target, &thread->kernel) &&
           trace((struct stop_request){target, thread->tid, &thread->kernel, capture,
                                       thread->wait.expires ? POLLER_STACK_BYTES : 0, false});
}
