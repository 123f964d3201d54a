#include "watch/borrow.h"

#include "base/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

/* Containers tend to forbid pidfd_getfd(), but their stderr is a pipe or a terminal, which can be
 * opened again. Only if the host has it open for writing: we may be root where it no longer is. */
static int reopen_stderr(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, STDERR_FILENO);
    struct stat link, file;
    SCOPED_FD int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || lstat(path, &link) != 0 || !(link.st_mode & S_IWUSR) ||
        fstat(handle, &file) != 0)
        return -1;
    /* The host may swap the descriptor between those calls, so root takes no chance on a file. */
    if (!S_ISFIFO(file.st_mode) && geteuid() == 0 && link.st_uid != 0 && file.st_uid != link.st_uid)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
}

/* A host that has closed its stderr may have opened a database or a connection in its place. Unlike
 * a real stderr, that is as a rule closed on exec. */
static bool is_meant_for_messages(pid_t pid)
{
    char path[48], info[256] = "";
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, STDERR_FILENO);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *flags = read(fd, info, sizeof info - 1) > 0 ? strstr(info, "flags:") : NULL;
    return !flags || !(strtol(flags + strlen("flags:"), NULL, 8) & O_CLOEXEC);
}

int borrow_stderr(pid_t pid, int pidfd)
{
    if (!is_meant_for_messages(pid))
        return -1;
    int fd = pidfd_getfd(pidfd, STDERR_FILENO, 0);
    return fd >= 0 || errno == EBADF ? fd : reopen_stderr(pid);
}
