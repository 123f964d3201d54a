/* Describes a descriptor without ever holding it. A borrowed copy would keep a file in the host's
 * epoll set after the host has closed it. */
#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "capture/target/files.h"
#include "capture/target/live/live.h"
#include "capture/target/live/sockets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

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

/* tee() copies what a pipe holds, and leaves it there. */
static size_t copy_pipe(struct live *live, int fd, void *buffer, size_t size)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", fd);
    SCOPED_FD int located = proc_open(live, name, O_PATH);
    SCOPED_FD int end = located < 0 ? -1 : reopen(located, O_RDONLY);
    int own[2];
    if (end < 0 || syscall_probe(SYS_tee, -1) != SYSCALL_ALLOWED ||
        pipe2(own, O_CLOEXEC | O_NONBLOCK) != 0)
        return 0;
    SCOPED_FD int own_reader = own[0], own_writer = own[1];
    ssize_t got = tee(end, own_writer, size, SPLICE_F_NONBLOCK);
    got = got > 0 ? read(own_reader, buffer, size) : 0;
    return MAX(got, 0);
}

struct descriptor_state live_peek_fd(struct target *target, int fd, void *buffer, size_t size)
{
    struct live *live = live_of(target);
    int64_t flags = read_info(live, fd, "flags", 8);
    if (flags < 0 || (flags & O_PATH))
        return (struct descriptor_state){0};
    /* Before Linux 6.5 an eventfd does not say how it counts. One read for each is the safer guess,
     * as a loop that finds nothing to do for the rest takes no task. */
    return (struct descriptor_state){
        .nonblocking = flags & O_NONBLOCK,
        .semaphore = read_info(live, fd, "eventfd-semaphore", 10) != 0,
        .size = size && (flags & O_ACCMODE) != O_WRONLY ? copy_pipe(live, fd, buffer, size) : 0,
    };
}

/* Each member is a line "tfd: NUMBER events: HEX data: HEX ...". */
size_t live_epoll_watches(struct target *target, int fd, struct epoll_watch *watches,
                          size_t capacity)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    SCOPED_FD int info = proc_open(live_of(target), name, O_RDONLY);
    SCOPED_FREE char *text = info < 0 ? NULL : read_whole(info);
    size_t count = 0;
    for (char *rest = text; rest && count < capacity;) {
        struct epoll_watch *watch = &watches[count];
        /* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit */
        count += sscanf(strsep(&rest, "\n"), "tfd: %d events: %" SCNx32 " data: %" SCNx64,
                        &watch->fd, &watch->events, &watch->data) == 3;
    }
    return count;
}
