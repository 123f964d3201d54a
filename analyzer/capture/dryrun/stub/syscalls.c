/* Made-up answers to the guest's system calls. None is carried out. */
#include "capture/dryrun/stub/stub.h"
#include "processor.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>

/* Newer than some systems' headers. */
enum { NUMBER_OF_CLONE3 = 435, NUMBER_OF_EPOLL_PWAIT2 = 441, FUTEX_COMMAND_MASK = 0x7f };

static long wait_on_futex(uint64_t address, uint32_t expected, int64_t timeout_ns)
{
    bool is_spurious = request.spurious_wake && timeout_ns == NO_TIMEOUT;
    request.spurious_wake = false;
    if (*(const uint32_t *)address != expected)
        return -EAGAIN;
    if (is_spurious)
        return 0;
    run_wait(GUEST_FUTEX, address, timeout_ns);
    run_doubt(); /* no other thread runs here, and in the host one might have woken it */
    return -ETIMEDOUT;
}

static void apply_wake_operation(uint32_t *word, uint32_t encoded)
{
    enum { OPERAND_BITS = 12, OPERATION_SHIFT = 28 };
    uint32_t operand = (int32_t)(encoded << 8) >> (32 - OPERAND_BITS);
    if (encoded >> OPERATION_SHIFT & FUTEX_OP_OPARG_SHIFT)
        operand = 1U << operand % 32;
    const uint32_t outcomes[FUTEX_OP_OPARG_SHIFT] = {[FUTEX_OP_SET] = operand,
                                                     [FUTEX_OP_ADD] = *word + operand,
                                                     [FUTEX_OP_OR] = *word | operand,
                                                     [FUTEX_OP_ANDN] = *word & ~operand,
                                                     [FUTEX_OP_XOR] = *word ^ operand};
    *word = outcomes[(encoded >> OPERATION_SHIFT) % FUTEX_OP_OPARG_SHIFT];
}

static long model_futex(const uint64_t *arguments)
{
    int clock = arguments[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    switch (arguments[1] & FUTEX_COMMAND_MASK) {
    case FUTEX_WAIT:
        return wait_on_futex(arguments[0], arguments[2], clock_interval_ns(arguments[3]));
    case FUTEX_WAIT_BITSET:
        return wait_on_futex(arguments[0], arguments[2], clock_until_ns(clock, arguments[3]));
    case FUTEX_WAKE_OP:
        apply_wake_operation((uint32_t *)arguments[4], arguments[5]);
        run_note(EFFECT_WOKE, arguments[4]);
        __attribute__((fallthrough));
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        run_note(EFFECT_WOKE, arguments[0]);
        return 0;
    case FUTEX_UNLOCK_PI:
        return *(uint32_t *)arguments[0] = 0;
    default: /* it wants a lock that another thread holds */
        run_wait(GUEST_FUTEX, arguments[0], NO_TIMEOUT);
        return 0;
    }
}

static long model_mmap(const uint64_t *arguments)
{
    if (!(arguments[3] & MAP_ANONYMOUS))
        return run_refuse(ENODEV);
    return arguments[3] & MAP_FIXED ? (long)arguments[0] : memory_reserve(arguments[1]);
}

static long start_thread(uint64_t flags, uint64_t sp, uint64_t thread_pointer)
{
    enum { UNUSED_TID = 0x3fffff };
    if (!(flags & CLONE_THREAD))
        return run_refuse(EAGAIN);
    run_note_thread(UNUSED_TID, sp, thread_pointer);
    return UNUSED_TID;
}

static long model_clone3(const uint64_t *arguments)
{
    enum { FLAGS, STACK = 5, STACK_SIZE, THREAD_POINTER };
    const uint64_t *fields = (const uint64_t *)arguments[0];
    return start_thread(fields[FLAGS], fields[STACK] + fields[STACK_SIZE], fields[THREAD_POINTER]);
}

static long model_getcpu(const uint64_t *arguments)
{
    FOR_EACH(number, arguments, 2)
        if (*number)
            *(unsigned *)*number = 0;
    return 0;
}

static long model_yield(const uint64_t *arguments)
{
    enum { YIELD_NS = 1000 };
    (void)arguments;
    if (request.waits_by_yielding)
        run_wait(GUEST_SLEEP, 0, YIELD_NS);
    return 0;
}

/* Succeeds, but leaves out an answer or a step that the caller may depend on. */
static long model_unchecked(const uint64_t *arguments)
{
    (void)arguments;
    run_doubt();
    return 0;
}

static const struct modelled_call {
    long number;
    syscall_model *model; /* NULL if it does nothing that the guest could notice, and returns 0 */
} CALLS[] = {
    {SYS_futex, model_futex},
    {SYS_clock_gettime, model_clock_gettime},
    {SYS_sched_yield, model_yield},
    {SYS_gettimeofday, model_gettimeofday},
    {OLD_TIME, model_time},
    {SYS_nanosleep, model_nanosleep},
    {SYS_clock_nanosleep, model_clock_nanosleep},
    {SYS_mmap, model_mmap},
    {SYS_getcpu, model_getcpu},
    {SYS_read, model_read},
    {SYS_write, model_write},
    {SYS_sendto, model_write},
    {SYS_pwrite64, model_write},
    {SYS_writev, model_writev},
    {SYS_recvfrom, model_receive},
    {SYS_recvmsg, model_receive_message},
    {SYS_sendmsg, model_send_message},
    {SYS_accept, model_accept},
    {SYS_accept4, model_accept},
    {OLD_OPEN, model_open},
    {SYS_openat, model_openat},
    {SYS_socket, model_socket},
    {SYS_socketpair, model_socketpair},
    {OLD_PIPE, model_pipe},
    {SYS_pipe2, model_pipe},
    {SYS_eventfd2, model_eventfd},
    {OLD_POLL, model_poll},
    {SYS_ppoll, model_ppoll},
    {OLD_SELECT, model_select},
    {SYS_pselect6, model_pselect},
    {OLD_EPOLL_WAIT, model_epoll_wait},
    {SYS_epoll_pwait, model_epoll_wait},
    {NUMBER_OF_EPOLL_PWAIT2, model_epoll_pwait2},
    {NUMBER_OF_CLONE3, model_clone3},
    {SYS_set_robust_list, NULL},
    {SYS_rseq, NULL},
    {SYS_brk, NULL},
    {SYS_munmap, NULL},
    {SYS_mprotect, NULL},
    {SYS_madvise, NULL},
    {SYS_membarrier, NULL},
    {SYS_close, NULL},
    {SYS_shutdown, NULL},
    {SYS_connect, model_unchecked},
    {SYS_fcntl, model_unchecked},
    {SYS_setsockopt, NULL},
    {SYS_getsockopt, model_unchecked},
    {SYS_getsockname, model_unchecked},
    {SYS_getpeername, model_unchecked},
    {SYS_epoll_ctl, NULL},
    {SYS_timerfd_settime, model_unchecked},
    {SYS_fsync, NULL},
    {SYS_fdatasync, NULL},
    {SYS_rt_sigprocmask, NULL},
    {SYS_rt_sigaction, NULL},
    {SYS_sigaltstack, NULL},
    {SYS_prctl, NULL},
    {SYS_getrusage, NULL},
    {SYS_setpriority, NULL},
    {SYS_sched_setaffinity, NULL},
    {SYS_sched_setscheduler, NULL},
};

long syscalls_answer(long number, const uint64_t *arguments)
{
    FOR_EACH(call, CALLS, COUNT_OF(CALLS))
        if (call->number == number)
            return call->model ? call->model(arguments) : 0;
    switch (number) {
    case SYS_getpid:
        return request.pid;
    case SYS_gettid:
        return request.thread.tid;
    case SYS_clone:
        return start_thread(arguments[0], arguments[1], arguments[CLONE_THREAD_POINTER_ARGUMENT]);
    case SYS_mremap: /* malloc then copies */
        return -ENOMEM;
    case SYS_getrandom:
        return (long)arguments[1];
    case SYS_exit:
        run_give_up(RUN_EXITED);
    case SYS_exit_group:
    case SYS_tgkill: /* abort() */
    case SYS_tkill:
        run_give_up(RUN_CRASHED);
    default:
        return run_refuse(ENOSYS);
    }
}
