/* harmless_deny kill|refuse CALL... -- COMMAND...: runs the command under a seccomp filter. */
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    uint32_t action = strcmp(argv[1], "kill") == 0 ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int at = 2;
    for (; at < argc && strcmp(argv[at], "--") != 0; at++)
        if (seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(argv[at]), 0) != 0)
            return 2;
    if (at + 1 < argc && seccomp_load(filter) == 0)
        execvp(argv[at + 1], argv + at + 1);
    return 2;
}
