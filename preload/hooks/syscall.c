/* syscall() and prctl(): futexes, on which C++, Rust and GLib build their waits, and the calls
 * by which a program puts itself in a sandbox. */
#include "hooks/process.h"
#include "hooks/wait_hook.h"
#include "watcher/enrol.h"

#include <linux/futex.h>
#include <linux/seccomp.h>

enum { LAST_ERRNO = 4095 };

/* Both take their arguments in registers as a variadic call leaves them. */
EXPORT long syscall_hook(long number, long a, long b, long c, long d, long e,
                         long f) __asm__("syscall");
EXPORT int prctl_hook(int option, long a, long b, long c, long d) __asm__("prctl");

/* Allocators call syscall() while they start, when looking up the real one could call them back. */
INLINE long pass_on(long number, long a, long b, long c, long d, long e, long f)
{
    if (LIKELY(real_syscall))
        return real_syscall(number, a, b, c, d, e, f);
    long result = raw_syscall(number, a, b, c, d, e, f);
    if (result >= 0 || result < -LAST_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}

/* A function that is restartable makes no tail calls, and a vfork through syscall() needs one. */
static __attribute__((noinline)) long wait_on_futex(long a, long b, long c, long d, long e, long f)
{
    struct slot *slot = self;
    return RESTARTABLE(pass_on(SYS_futex, a, b, c, d, e, f));
}

INLINE bool is_wake(int operation)
{
    return operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET ||
           operation == FUTEX_WAKE_OP || operation == FUTEX_REQUEUE ||
           operation == FUTEX_CMP_REQUEUE;
}

/* Programs probe for seccomp with calls that must fail: with no filter, or with senseless flags. */
static void note_seccomp(unsigned operation, unsigned flags, long filter)
{
    if (operation == SECCOMP_SET_MODE_FILTER ? filter
                                             : operation == SECCOMP_SET_MODE_STRICT && !flags)
        before_sandbox();
}

static void note_prctl(int option, long value, long filter)
{
    if (option == PR_SET_SECCOMP && (filter || value == SECCOMP_MODE_STRICT))
        before_sandbox();
    if (option == PR_SET_DUMPABLE && !value)
        before_confinement();
    if (option == PR_SET_PTRACER)
        enrol_leave_ptracer();
}

long syscall_hook(long number, long a, long b, long c, long d, long e, long f)
{
    int operation = number == SYS_futex ? (int)b & FUTEX_CMD_MASK : -1;
    if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) {
        WOKEN_WAIT_IN(wait_on_futex(a, b, c, d, e, f), EVENT_FUTEX_WAIT, a, a, d != 0,
                      outcome_by_errno(result == 0 || errno == EAGAIN));
    }
    if (is_wake(operation))
        note_wake((int)c == 1 && operation != FUTEX_WAKE_OP ? WAKE_ONE : WAKE_SIGNAL, a);
    if (operation == FUTEX_WAKE_OP)
        note_wake(WAKE_SIGNAL, e); /* it wakes a second futex too */
    if (UNLIKELY(number == SYS_seccomp))
        note_seccomp(a, b, c);
    if (UNLIKELY(number == SYS_prctl))
        note_prctl(a, b, c);
    return pass_on(number, a, b, c, d, e, f);
}

int prctl_hook(int option, long a, long b, long c, long d)
{
    note_prctl(option, a, b);
    return (int)pass_on(SYS_prctl, option, a, b, c, d, 0);
}
