#include "cli/buffered_writer.h"

#include "base/clock.h"
#include "base/macros.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { BACKLOG_LIMIT = 4 << 20, FIRST_PATIENCE_MS = 100, INTERRUPT_US = 20000 };

static void interrupt(int signal)
{
    (void)signal;
}

/* poll() cannot promise that a write will not block: another writer may take the room first. A
 * timer is the one way out that works on pipes, sockets and terminals alike. */
ssize_t write_briefly(int fd, const char *bytes, size_t size)
{
    sigset_t alarm_only, old_mask;
    struct sigaction old_action;
    struct itimerval old_timer, timer = {{0, INTERRUPT_US}, {0, INTERRUPT_US}};
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &old_action);
    sigprocmask(SIG_UNBLOCK, &alarm_only, &old_mask);
    setitimer(ITIMER_REAL, &timer, &old_timer);

    ssize_t written = write(fd, bytes, size);

    setitimer(ITIMER_REAL, &old_timer, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    sigaction(SIGALRM, &old_action, NULL);
    return written;
}

bool writer_flush(struct buffered_writer *writer, int patience_ms)
{
    int64_t deadline = monotonic_ms() + patience_ms;
    while (writer->backlog_size) {
        struct pollfd room = {.fd = writer->fd, .events = POLLOUT};
        errno = EAGAIN;
        ssize_t written = poll(&room, 1, (int)MAX(deadline - monotonic_ms(), 0)) > 0
                              ? write_briefly(writer->fd, writer->backlog, writer->backlog_size)
                              : -1;
        if (written > 0) {
            writer->backlog_size -= written;
            memmove(writer->backlog, writer->backlog + written, writer->backlog_size);
            deadline = monotonic_ms() + patience_ms;
        } else if (errno != EAGAIN && errno != EINTR) {
            return false;
        } else if (monotonic_ms() >= deadline) {
            errno = EAGAIN;
            return false;
        }
    }
    return true;
}

bool writer_write(struct buffered_writer *writer, const char *text)
{
    bool keeping_up = writer_flush(writer, 0);
    if (writer->backlog_size > BACKLOG_LIMIT) {
        errno = ENOBUFS;
        return false;
    }
    size_t size = strlen(text);
    writer->backlog = xrealloc(writer->backlog, writer->backlog_size + size + 1);
    memcpy(writer->backlog + writer->backlog_size, text, size + 1);
    writer->backlog_size += size;
    return writer_flush(writer, keeping_up ? FIRST_PATIENCE_MS : 0);
}

void writer_deinit(struct buffered_writer *writer)
{
    free(writer->backlog);
    *writer = (struct buffered_writer){.fd = writer->fd};
}
