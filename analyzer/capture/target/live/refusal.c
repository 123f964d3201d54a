#include "base/scoped.h"
#include "capture/target/live/live.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define CAPABILITY "with CAP_SYS_PTRACE (in a container: --cap-add=SYS_PTRACE)"

enum { YAMA_OFF, YAMA_ANCESTORS_ONLY, YAMA_ADMIN_ONLY, YAMA_NOBODY };

static int yama_scope(void)
{
    SCOPED_FILE FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    return file ? fgetc(file) - '0' : YAMA_OFF;
}

/* The kernel gives the files of a non-dumpable process to root. */
static bool is_dumpable(const struct live *live)
{
    struct stat status;
    return fstatat(live->tasks, "../mem", &status, 0) != 0 || status.st_uid == geteuid();
}

bool explain_refusal(const struct live *live, struct error *error)
{
    pid_t pid = live->target.pid;
    char status[STATUS_BYTES];
    if (errno != EACCES && errno != EPERM && errno != ESRCH && errno != ENOENT)
        return fail(error, "cannot read process %d: %m", pid);
    struct task_stat stat;
    if (!proc_read(live, live->delegate, "status", status, sizeof status) ||
        !proc_read_stat(live, live->delegate, &stat) || task_has_exited(&stat))
        return fail(error, "process %d has exited", pid);

    unsigned long owner = strtoul(status_field(status, "Uid"), NULL, 10);
    int scope = yama_scope();
    const char *denied = "no permission to read process";
    if (scope == YAMA_NOBODY)
        return fail(error,
                    "%s %d: kernel.yama.ptrace_scope is 3, which lasts until reboot; use a core "
                    "file",
                    denied, pid);
    if (geteuid() == 0)
        return fail(error,
                    "%s %d: run poolwatch " CAPABILITY ", under a security policy that "
                    "allows ptrace",
                    denied, pid);
    if (owner != geteuid())
        return fail(error, "%s %d: it belongs to user %lu; run poolwatch as that user or with sudo",
                    denied, pid, owner);
    if (!is_dumpable(live))
        return fail(error,
                    "%s %d: it is not dumpable, as after a change of user; run poolwatch with sudo",
                    denied, pid);
    if (scope > YAMA_OFF)
        return fail(
            error, "%s %d: kernel.yama.ptrace_scope is %d; run poolwatch with sudo, or set it to 0",
            denied, pid, scope);
    return fail(error, "%s %d: run poolwatch as root, " CAPABILITY, denied, pid);
}
