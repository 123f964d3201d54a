/* filtered kill|refuse CALL,CALL... CMD...: runs CMD under a seccomp filter against those calls.
 * To refuse is to fail with ENOSYS, as a kernel does that is too old. */
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    uint32_t action = strcmp(argv[1], "kill") == 0 ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(ENOSYS);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (char *rest = argv[2], *name; (name = strsep(&rest, ","));)
        if (seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0) != 0)
            return 2;
    if (seccomp_load(filter) == 0)
        execvp(argv[3], argv + 3);
    return 2;
}
