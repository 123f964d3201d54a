#include "base/macros.h"
#include "base/syscall_probe.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void filter_call(unsigned number, unsigned action)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(rules), rules};
    cr_assert_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    cr_assert_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

Test(syscall_probe, tells_what_a_filter_does_to_each_call)
{
    filter_call(SYS_mincore, SECCOMP_RET_KILL_PROCESS);
    filter_call(SYS_fchown, SECCOMP_RET_TRAP);
    filter_call(SYS_flock, SECCOMP_RET_ERRNO | EPERM);
    cr_assert_eq(syscall_probe(SYS_mincore, -1), SYSCALL_KILLS);
    cr_assert_eq(syscall_probe(SYS_fchown, -1), SYSCALL_KILLS);
    cr_assert_eq(syscall_probe(SYS_flock, -1), SYSCALL_REFUSED);
    cr_assert_eq(syscall_probe(SYS_fsync, -1), SYSCALL_ALLOWED);
}
