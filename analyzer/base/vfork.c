#include "base/vfork.h"

#include <sched.h>
#include <signal.h>

pid_t vfork_call(int (*function)(void *), void *argument, int flags)
{
    static _Alignas(16) char stack[256 << 10];
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t child = clone(function, stack + sizeof stack, CLONE_VM | CLONE_VFORK | flags, argument);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child;
}
