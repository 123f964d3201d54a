#include "watch/host_stderr.h"

#include "base/scoped.h"
#include "base/syscall_probe.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* The owner of a process's folder is its effective user, whether or not it is dumpable. */
static bool is_ours(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    struct stat folder;
    return stat(path, &folder) == 0 && folder.st_uid == geteuid();
}

/* The kernel goes by who writes, not by who opened, for its control files, which lie on file
 * systems with no blocks, and when it clears a file's setuid bit. */
bool may_write_for(pid_t pid, int fd)
{
    struct stat file;
    struct statfs system;
    if (fstat(fd, &file) != 0)
        return false;
    if (is_ours(pid) || S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || isatty(fd))
        return true;
    return S_ISREG(file.st_mode) && !(file.st_mode & (S_ISUID | S_ISGID)) &&
           fstatfs(fd, &system) == 0 && system.f_blocks > 0;
}

/* Containers tend to forbid pidfd_getfd(), but their stderr is a pipe or a terminal, which can be
 * opened again. Only if the host has it open for writing. */
static int reopen_stderr(pid_t pid, struct file_id expected)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, STDERR_FILENO);
    struct stat link, file;
    SCOPED_FD int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || lstat(path, &link) != 0 || !(link.st_mode & S_IWUSR) ||
        fstat(handle, &file) != 0 || !is_file(&file, expected))
        return -1;
    /* The host may swap the descriptor between those calls, so for another user we open nothing
     * that has a name: only a pipe. */
    struct statfs system;
    if (!is_ours(pid) && (fstatfs(handle, &system) != 0 || system.f_type != PIPEFS_MAGIC))
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
}

int borrow_stderr(pid_t pid, int pidfd, struct file_id expected)
{
    bool can_copy = pidfd >= 0 && syscall_probe(SYS_pidfd_getfd, -1) == SYSCALL_ALLOWED;
    SCOPED_FD int fd = can_copy ? (int)syscall(SYS_pidfd_getfd, pidfd, STDERR_FILENO, 0) : -1;
    if (fd < 0)
        fd = reopen_stderr(pid, expected);
    struct stat file;
    bool is_stderr = fd >= 0 && fstat(fd, &file) == 0 && is_file(&file, expected);
    return is_stderr && may_write_for(pid, fd) ? take_fd(&fd) : -1;
}
