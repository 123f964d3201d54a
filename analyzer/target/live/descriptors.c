/* Describes a descriptor without ever holding it. A borrowed copy would keep a file in the host's
 * epoll set after the host has closed it. */
#include "base/scoped.h"
#include "target/files.h"
#include "target/live/live.h"
#include "target/live/sockets.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static void set_kind(struct descriptor *descriptor, enum descriptor_kind kind, const char *label)
{
    descriptor->kind = kind;
    snprintf(descriptor->label, sizeof descriptor->label, "%s", label);
}

/* A field of the descriptor's fdinfo, or -1. */
static int64_t read_info(const struct live *live, int fd, const char *key, int base)
{
    char name[32], info[512];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    proc_read(live, live->delegate, name, info, sizeof info);
    const char *field = status_field(info, key);
    return *field ? strtoll(field, NULL, base) : -1;
}

/* Opens the end that the host has open anyway, so that the other end notices nothing. */
static int64_t bytes_in_pipe(const struct live *live, int fd, int located)
{
    int64_t flags = read_info(live, fd, "flags", 8);
    if (flags < 0 || (flags & O_PATH))
        return -1;
    SCOPED_FD int end = reopen(located, (flags & O_ACCMODE) == O_WRONLY ? O_WRONLY : O_RDONLY);
    int bytes;
    return end >= 0 && ioctl(end, FIONREAD, &bytes) == 0 ? bytes : -1;
}

static void describe_other(const struct live *live, int fd, struct descriptor *descriptor)
{
    if (strcmp(descriptor->label, "anon_inode:[eventfd]") == 0) {
        set_kind(descriptor, DESCRIPTOR_EVENTFD, "eventfd");
        descriptor->pending = read_info(live, fd, "eventfd-count", 16);
    } else if (strcmp(descriptor->label, "anon_inode:[eventpoll]") == 0) {
        set_kind(descriptor, DESCRIPTOR_EPOLL, "epoll");
    }
}

bool live_describe_fd(struct target *target, int fd, struct descriptor *descriptor)
{
    struct live *live = live_of(target);
    char name[32], link[48];
    snprintf(name, sizeof name, "fd/%d", fd);
    SCOPED_FD int located = proc_open(live, name, O_PATH);
    struct statx status; /* from the cache, since the file's server may be what hangs */
    if (located < 0 || statx(located, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                             STATX_TYPE | STATX_INO, &status) != 0)
        return false;
    descriptor->inode = status.stx_ino;
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", located);
    if (S_ISSOCK(status.stx_mode)) {
        set_kind(descriptor, DESCRIPTOR_SOCKET, "socket");
        sockets_describe(live, link, descriptor);
        return true;
    }
    if (readlink(link, descriptor->label, sizeof descriptor->label - 1) < 0)
        return false;
    bool has_path = descriptor->label[0] == '/';
    if (S_ISFIFO(status.stx_mode)) {
        descriptor->kind = DESCRIPTOR_PIPE;
        descriptor->pending = bytes_in_pipe(live, fd, located);
        if (!has_path)
            set_kind(descriptor, DESCRIPTOR_PIPE, "pipe");
    } else if (has_path && S_ISREG(status.stx_mode)) {
        descriptor->kind = DESCRIPTOR_FILE;
    } else {
        describe_other(live, fd, descriptor);
    }
    return true;
}
