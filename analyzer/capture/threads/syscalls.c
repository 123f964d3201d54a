/* Classifies a wait by its system call. */
#include "capture/threads/syscalls.h"

#include "base/macros.h"
#include "processor.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>

enum { US_PER_MS = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

enum timeout_form {
    TIMEOUT_NONE,
    TIMEOUT_AT_ONCE,
    TIMEOUT_MS,       /* an int; negative for none */
    TIMEOUT_INTERVAL, /* a pointer to a timespec or timeval; NULL for none */
    TIMEOUT_FUTEX,    /* an interval or a deadline, by the command */
    TIMEOUT_CLOCK,    /* an interval or a deadline, by the flags */
};

enum call_subject { ON_NOTHING, ON_FD, ON_ADDRESS, ON_POLLFDS, ON_FD_SETS };

static const struct blocking_call {
    long number;
    enum wait_kind kind;
    enum call_subject subject; /* what the first arguments are */
    enum timeout_form timeout;
    int timeout_argument;
    const char *name;
} CALLS[] = {
    {SYS_futex, WAIT_FUTEX, ON_ADDRESS, TIMEOUT_FUTEX, .timeout_argument = 3},
    {SYS_clock_nanosleep, WAIT_SLEEP, ON_NOTHING, TIMEOUT_CLOCK, .timeout_argument = 2},
    {SYS_nanosleep, WAIT_SLEEP, ON_NOTHING, TIMEOUT_INTERVAL, .timeout_argument = 0},
    {SYS_sched_yield, WAIT_SLEEP, .timeout = TIMEOUT_AT_ONCE},
    {OLD_POLL, WAIT_POLL, ON_POLLFDS, TIMEOUT_MS, .timeout_argument = 2},
    {SYS_ppoll, WAIT_POLL, ON_POLLFDS, TIMEOUT_INTERVAL, .timeout_argument = 2},
    {OLD_SELECT, WAIT_POLL, ON_FD_SETS, TIMEOUT_INTERVAL, .timeout_argument = 4},
    {SYS_pselect6, WAIT_POLL, ON_FD_SETS, TIMEOUT_INTERVAL, .timeout_argument = 4},
    {OLD_EPOLL_WAIT, WAIT_POLL, ON_FD, TIMEOUT_MS, .timeout_argument = 3},
    {SYS_epoll_pwait, WAIT_POLL, ON_FD, TIMEOUT_MS, .timeout_argument = 3},
    {SYS_epoll_pwait2, WAIT_POLL, ON_FD, TIMEOUT_INTERVAL, .timeout_argument = 3},
    {SYS_io_uring_enter, WAIT_POLL, .subject = ON_FD},
    {SYS_io_getevents, WAIT_POLL, ON_NOTHING, TIMEOUT_INTERVAL, .timeout_argument = 4},
    {SYS_read, WAIT_READ, .subject = ON_FD},
    {SYS_readv, WAIT_READ, .subject = ON_FD},
    {SYS_pread64, WAIT_READ, .subject = ON_FD},
    {SYS_preadv, WAIT_READ, .subject = ON_FD},
    {SYS_preadv2, WAIT_READ, .subject = ON_FD},
    {SYS_recvfrom, WAIT_READ, .subject = ON_FD},
    {SYS_recvmsg, WAIT_READ, .subject = ON_FD},
    {SYS_recvmmsg, WAIT_READ, .subject = ON_FD},
    {SYS_mq_timedreceive, WAIT_READ, .subject = ON_FD},
    {SYS_write, WAIT_WRITE, .subject = ON_FD},
    {SYS_writev, WAIT_WRITE, .subject = ON_FD},
    {SYS_pwrite64, WAIT_WRITE, .subject = ON_FD},
    {SYS_pwritev, WAIT_WRITE, .subject = ON_FD},
    {SYS_pwritev2, WAIT_WRITE, .subject = ON_FD},
    {SYS_sendto, WAIT_WRITE, .subject = ON_FD},
    {SYS_sendmsg, WAIT_WRITE, .subject = ON_FD},
    {SYS_sendmmsg, WAIT_WRITE, .subject = ON_FD},
    {SYS_sendfile, WAIT_WRITE, .subject = ON_FD},
    {SYS_mq_timedsend, WAIT_WRITE, .subject = ON_FD},
    {SYS_accept, WAIT_ACCEPT, .subject = ON_FD},
    {SYS_accept4, WAIT_ACCEPT, .subject = ON_FD},
    {SYS_connect, WAIT_SYSTEM, ON_FD, .name = "connect"},
    {SYS_flock, WAIT_SYSTEM, ON_FD, .name = "flock"},
    {SYS_fcntl, WAIT_SYSTEM, ON_FD, .name = "fcntl"},
    {SYS_ioctl, WAIT_SYSTEM, ON_FD, .name = "ioctl"},
    {SYS_fsync, WAIT_SYSTEM, ON_FD, .name = "fsync"},
    {SYS_fdatasync, WAIT_SYSTEM, ON_FD, .name = "fdatasync"},
    {SYS_splice, WAIT_SYSTEM, ON_FD, .name = "splice"},
    {OLD_OPEN, WAIT_SYSTEM, .name = "open"},
    {SYS_openat, WAIT_SYSTEM, .name = "open"},
    {SYS_wait4, WAIT_SYSTEM, .name = "waitpid"},
    {SYS_waitid, WAIT_SYSTEM, .name = "waitid"},
    {OLD_PAUSE, WAIT_SYSTEM, .name = "pause"},
    {SYS_rt_sigsuspend, WAIT_SYSTEM, .name = "sigsuspend"},
    {SYS_rt_sigtimedwait, WAIT_SYSTEM, ON_NOTHING, TIMEOUT_INTERVAL, 2, "sigwait"},
    {SYS_semop, WAIT_SYSTEM, .name = "semop"},
    {SYS_semtimedop, WAIT_SYSTEM, ON_NOTHING, TIMEOUT_INTERVAL, 3, "semop"},
    {SYS_msgrcv, WAIT_SYSTEM, .name = "msgrcv"},
    {SYS_msgsnd, WAIT_SYSTEM, .name = "msgsnd"},
};

static const struct blocking_call *find_call(long number)
{
    FOR_EACH(call, CALLS, COUNT_OF(CALLS))
        if (call->number == number)
            return call;
    return NULL;
}

static bool is_time(struct target *target, uint64_t address)
{
    struct timespec time;
    return target_read(target, address, &time, sizeof time) && time.tv_sec >= 0 &&
           time.tv_nsec >= 0 && time.tv_nsec < NS_PER_S;
}

/* After a stop, a timed wait goes on as restart_syscall, with its own arguments still in the
 * registers. Only four calls restart in this way, and their arguments tell them apart. */
static long restarted_call(struct target *target, const uint64_t *arguments)
{
    uint64_t command = arguments[1] & ~(uint64_t)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
    if (arguments[0] <= CLOCK_TAI)
        return is_time(target, arguments[2]) ? SYS_clock_nanosleep : OLD_POLL;
    if ((command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && is_time(target, arguments[3]))
        return SYS_futex;
    return arguments[1] == 0 || is_time(target, arguments[1]) ? SYS_nanosleep : OLD_POLL;
}

static const struct blocking_call *call_of(struct target *target, const struct thread *thread)
{
    const struct kernel_state *kernel = &thread->kernel;
    if (kernel->state == RUN_UNKNOWN || kernel->state == RUN_RUNNING)
        return NULL;
#ifndef SYS_pause /* then libc polls nothing for ever */
    if (kernel->syscall == SYS_ppoll && !kernel->arguments[1] && !kernel->arguments[2])
        return find_call(OLD_PAUSE);
#endif
    bool restarted = kernel->syscall == SYS_restart_syscall;
    return find_call(restarted ? restarted_call(target, kernel->arguments) : kernel->syscall);
}

long syscall_number(struct target *target, const struct thread *thread)
{
    const struct blocking_call *call = call_of(target, thread);
    return call ? call->number : -1;
}

bool syscall_futex(struct target *target, const struct thread *thread, struct futex_call *call)
{
    const struct blocking_call *known = call_of(target, thread);
    if (!known || known->number != SYS_futex)
        return false;
    const uint64_t *arguments = thread->kernel.arguments;
    *call = (struct futex_call){.address = arguments[0],
                                .command = (int)arguments[1] & FUTEX_CMD_MASK,
                                .shared = !(arguments[1] & FUTEX_PRIVATE_FLAG),
                                .expected = (uint32_t)arguments[2]};
    return true;
}

static size_t polled_descriptors(struct target *target, const uint64_t *arguments, int *fds)
{
    struct pollfd polled[FEW_DESCRIPTORS];
    size_t asked = (uint32_t)arguments[1], count = 0;
    if (asked > FEW_DESCRIPTORS ||
        !target_read(target, arguments[0], polled, asked * sizeof *polled))
        return 0;
    FOR_EACH(entry, polled, asked)
        if (entry->fd >= 0)
            fds[count++] = entry->fd;
    return count;
}

static size_t selected_descriptors(struct target *target, const uint64_t *arguments, int *fds)
{
    size_t limit = (uint32_t)arguments[0], size = howmany(limit, NBBY), count = 0;
    fd_set reading = {0}, writing = {0};
    if (limit > FD_SETSIZE ||
        (arguments[1] && !target_read(target, arguments[1], &reading, size)) ||
        (arguments[2] && !target_read(target, arguments[2], &writing, size)))
        return 0;
    for (int fd = 0; fd < (int)limit; fd++) {
        if (!FD_ISSET(fd, &reading) && !FD_ISSET(fd, &writing))
            continue;
        if (count == FEW_DESCRIPTORS)
            return 0;
        fds[count++] = fd;
    }
    return count;
}

size_t syscall_descriptors(struct target *target, const struct thread *thread,
                           int fds[static FEW_DESCRIPTORS])
{
    const struct blocking_call *call = call_of(target, thread);
    const uint64_t *arguments = thread->kernel.arguments;
    switch (call ? call->subject : ON_NOTHING) {
    case ON_FD:
        fds[0] = (int)arguments[0];
        return fds[0] >= 0;
    case ON_POLLFDS:
        return polled_descriptors(target, arguments, fds);
    case ON_FD_SETS:
        return selected_descriptors(target, arguments, fds);
    default:
        return 0;
    }
}

uint64_t syscall_path(const struct thread *thread)
{
    const struct kernel_state *kernel = &thread->kernel;
    if (kernel->syscall == OLD_OPEN)
        return kernel->arguments[0];
    return kernel->syscall == SYS_openat ? kernel->arguments[1] : 0;
}

const char *syscall_name(const struct thread *thread)
{
    const struct blocking_call *call = find_call(thread->kernel.syscall);
    return call && thread->wait.kind == WAIT_SYSTEM ? call->name : NULL;
}

/* A timeout that cannot be read counts as due: a wait that may end is never part of a deadlock. */
static int64_t read_ms(struct target *target, uint64_t address, long fractions_per_ms)
{
    const int64_t max_seconds = INT64_MAX / 2000;
    struct timespec time; /* or a timeval, which differs only in its unit */
    if (!address)
        return NO_TIMEOUT;
    if (!target_read(target, address, &time, sizeof time) || time.tv_sec < 0 || time.tv_nsec < 0)
        return 0;
    return MIN(time.tv_sec, max_seconds) * 1000 + time.tv_nsec / fractions_per_ms;
}

static int64_t ms_until(struct target *target, uint64_t address, clockid_t clock)
{
    int64_t deadline = read_ms(target, address, NS_PER_MS);
    if (deadline == NO_TIMEOUT)
        return NO_TIMEOUT;
    struct timespec now;
    bool same_clock = target_is_live(target) || clock == CLOCK_REALTIME;
    if (!same_clock || clock < 0 || clock_gettime(clock, &now) != 0)
        return 0;
    return MAX(0, deadline - (now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS));
}

static int64_t futex_timeout_ms(struct target *target, int operation, uint64_t timeout)
{
    int command = operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT)
        return read_ms(target, timeout, NS_PER_MS);
    bool realtime = command == FUTEX_LOCK_PI || (operation & FUTEX_CLOCK_REALTIME);
    return ms_until(target, timeout, realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static int64_t timeout_ms(struct target *target, const struct blocking_call *call,
                          const uint64_t *arguments)
{
    uint64_t timeout = arguments[call->timeout_argument];
    switch (call->timeout) {
    case TIMEOUT_AT_ONCE:
        return 0;
    case TIMEOUT_MS:
        return (int)timeout < 0 ? NO_TIMEOUT : (int)timeout;
    case TIMEOUT_INTERVAL:
        return read_ms(target, timeout, call->number == OLD_SELECT ? US_PER_MS : NS_PER_MS);
    case TIMEOUT_FUTEX:
        return futex_timeout_ms(target, (int)arguments[1], timeout);
    case TIMEOUT_CLOCK:
        return arguments[1] & TIMER_ABSTIME ? ms_until(target, timeout, (clockid_t)arguments[0])
                                            : read_ms(target, timeout, NS_PER_MS);
    default:
        return NO_TIMEOUT;
    }
}

int64_t syscall_timeout_ms(struct target *target, const struct thread *thread)
{
    const struct blocking_call *call = call_of(target, thread);
    return call ? timeout_ms(target, call, thread->kernel.arguments) : NO_TIMEOUT;
}

static bool polls_nothing(const struct blocking_call *call, const uint64_t *arguments)
{
    return (call->subject == ON_POLLFDS && (uint32_t)arguments[1] == 0) ||
           (call->subject == ON_FD_SETS && (uint32_t)arguments[0] == 0);
}

void native_classify_wait(struct look_context *look, struct thread *thread)
{
    const struct kernel_state *kernel = &thread->kernel;
    struct wait *wait = &thread->wait;
    *wait = (struct wait){.fd = -1};

    const struct blocking_call *call = call_of(look->target, thread);
    if (!call) {
        if (kernel->state == RUN_WAITING && kernel->syscall >= 0)
            wait->kind = WAIT_SYSTEM;
        return;
    }
    wait->kind = polls_nothing(call, kernel->arguments) ? WAIT_SLEEP : call->kind;
    wait->expires = timeout_ms(look->target, call, kernel->arguments) / 1000 < ENDLESS_TIMEOUT_S;
    if (call->subject == ON_ADDRESS)
        wait->object = kernel->arguments[0];
    int fds[FEW_DESCRIPTORS];
    if (syscall_descriptors(look->target, thread, fds) == 1)
        wait->fd = fds[0];
}

bool syscall_is_epoll(const struct thread *thread)
{
    const struct blocking_call *call = find_call(thread->kernel.syscall);
    return call && call->kind == WAIT_POLL && call->subject == ON_FD;
}
