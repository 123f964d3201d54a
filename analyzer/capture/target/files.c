#include "capture/target/files.h"

#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "capture/target/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* Without openat2 (before Linux 5.6, or under an old seccomp profile) no link is followed. */
static int locate_by_steps(int root, const char *path)
{
    SCOPED_FREE char *steps = xstrdup(path);
    SCOPED_FD int at = openat(root, ".", O_PATH | O_CLOEXEC);
    for (char *rest = steps; rest && at >= 0;) {
        const char *step = strsep(&rest, "/");
        if (strcmp(step, "..") == 0)
            return -1;
        if (*step) {
            SCOPED_FD int parent = at;
            at = openat(parent, step, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        }
    }
    return take_fd(&at);
}

int locate_in_root(int root, const char *path)
{
    if (syscall_probe(SYS_openat2, -1) != SYSCALL_ALLOWED) /* systemd 245's filters kill on it */
        return locate_by_steps(root, path);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int located = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (located < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
        return locate_by_steps(root, path);
    return located;
}

int reopen(int located, int access_mode)
{
    char link[48];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", located);
    return open(link, access_mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* Their files look regular, but reading one may block or take data away, as /proc/kmsg does. */
static bool is_kernel_interface(int located)
{
    struct statfs system;
    return fstatfs(located, &system) != 0 || system.f_type == PROC_SUPER_MAGIC ||
           system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
           system.f_type == TRACEFS_MAGIC;
}

int open_located(int located, uint64_t inode)
{
    SCOPED_FD int held = located;
    struct stat status;
    if (held < 0 || fstat(held, &status) != 0 || !S_ISREG(status.st_mode) ||
        (inode && status.st_ino != inode) || is_kernel_interface(held))
        return -1;
    return reopen(held, O_RDONLY);
}

int open_for_unknown_user(int located, uint64_t inode)
{
    SCOPED_FD int fd = open_located(located, inode);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (geteuid() == 0 && !(status.st_mode & S_IROTH)))
        return -1;
    return take_fd(&fd);
}

int open_regular_file(const char *path)
{
    return open_located(open(path, O_PATH | O_CLOEXEC), 0);
}

char *read_whole(int fd)
{
    enum { FIRST_BYTES = 16 << 10, MOST_BYTES = 256 << 20 };
    size_t capacity = FIRST_BYTES, size = 0;
    char *text = xmalloc(capacity);
    ssize_t got;
    while ((got = pread(fd, text + size, capacity - size - 1, (off_t)size)) > 0) {
        size += got;
        if (size == capacity - 1 && capacity < MOST_BYTES)
            text = xrealloc(text, capacity *= 2);
    }
    if (got < 0) {
        free(text);
        return NULL;
    }
    text[size] = '\0';
    return xrealloc(text, size + 1);
}
