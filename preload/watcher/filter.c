#include "watcher/filter.h"

#include "record/record.h"
#include "watcher/tree.h"

#include <linux/prctl.h>
#include <sched.h>
#include <sys/wait.h>

/* What reaching or starting a watcher takes. Each fails or does no harm with -1 for arguments. */
static const short calls[] = {
    SYS_connect,    SYS_getsockopt,   SYS_sendmsg,
    SYS_bind,       SYS_listen,       SYS_geteuid,
    SYS_getsid,     SYS_fcntl,        SYS_readlinkat,
    SYS_faccessat,  SYS_setsid,       NUMBER_OF_DUP,
    SYS_chdir,      SYS_getdents64,   SYS_execve,
    SYS_munmap,     SYS_recvfrom,     SYS_sched_getscheduler,
    NUMBER_OF_POLL, SYS_rt_sigaction,
};

static _Noreturn void rehearse(void)
{
    SYSCALL(prctl, PR_SET_DUMPABLE, 0); /* or its death would leave a core file */
    record_create();
    SYSCALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        raw_syscall(calls[i], -1, -1, -1, -1, -1, -1);
    for (;;)
        SYSCALL(exit, 0);
}

/* The child has memory of its own: before Linux 5.16, a fatal signal that dumps core ends all who
 * share it. With no exit signal, the host's wait() does not see it. */
static bool child_survives(void)
{
    uint64_t mask = block_signals();
    long child = SYSCALL(clone, CLONE_UNTRACED);
    if (child == 0)
        rehearse();
    int status = -1;
    if (child > 0)
        SYSCALL(wait4, child, &status, __WCLONE, NULL);
    set_signal_mask(mask);
    return status == 0;
}

/* A filter that came with the whole tree is a service manager's or a container's, and lets it fork.
 * One that was added within it is a sandbox, where even that may be fatal. */
bool filter_allows_enrolling(void)
{
    static enum { UNKNOWN, ALLOWS, FORBIDS } answer;
    if (answer == UNKNOWN && tree_began_filtered())
        answer = !tree_added_filter() && child_survives() ? ALLOWS : FORBIDS;
    return answer != FORBIDS;
}
