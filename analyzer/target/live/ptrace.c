/* Stops one thread for as long as it takes to copy its registers and stack. The kernel lets a
 * seized thread go when its tracer ends, so nothing stays stopped if we are killed. */
#include "base/clock.h"
#include "target/live/live.h"

#include <libiberty/libiberty.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { STACK_COPY_BYTES = 512 << 10, PATIENCE_MS = 200, POLL_US = 20 };

struct errand {
    struct target *target;
    pid_t tid;
    struct capture *capture;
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

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    struct capture *capture = errand->capture;
    siginfo_t stop;
    if (ptrace(PTRACE_SEIZE, errand->tid, 0, 0) != 0 ||
        ptrace(PTRACE_INTERRUPT, errand->tid, 0, 0) != 0 || !await_stop(errand->tid, &stop))
        return NULL;
    struct user_regs_struct saved;
    errand->done = ptrace(PTRACE_GETREGS, errand->tid, 0, &saved) == 0;
    if (errand->done) {
        capture->registers = registers_from_kernel(&saved);
        capture->stack_address = capture->registers.values[REGISTER_SP] - RED_ZONE_BYTES;
        capture->stack_size = target_read_some(errand->target, capture->stack_address,
                                               capture->stack, STACK_COPY_BYTES);
    }
    bool by_signal = stop.si_status >> 8 != PTRACE_EVENT_STOP;
    ptrace(PTRACE_DETACH, errand->tid, 0, by_signal ? (long)stop.si_status : 0L);
    return NULL;
}

/* The tracer is a thread of its own, because only its end can let go of a thread that is in an
 * uninterruptible wait and so never stops. */
bool live_capture_thread(struct target *target, pid_t tid, struct capture *capture)
{
    char name[2 *
              THREAD_NAME_BYTES]; /* read only to be sure that the thread is still this process's */
    if (!live_of(target)->ptrace || !proc_read_name(live_of(target), tid, name, sizeof name))
        return false;
    struct errand errand = {target, tid, capture, false};
    capture->stack = xmalloc(STACK_COPY_BYTES);
    pthread_t tracer;
    if (pthread_create(&tracer, NULL, run_errand, &errand) == 0)
        pthread_join(tracer, NULL);
    if (!errand.done) {
        free(capture->stack);
        capture->stack = NULL;
    }
    return errand.done;
}
