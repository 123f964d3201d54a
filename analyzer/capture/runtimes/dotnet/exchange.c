#include "capture/runtimes/dotnet/exchange.h"

#include "base/clock.h"
#include "base/fiber.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_REPLY_MB = 256, READ_BYTES = 64 * 1024 };

void exchange_deinit(struct exchange *exchange)
{
    scoped_close(&exchange->fd);
    free(exchange->reply);
}

/* An O_PATH descriptor for a path in the root of process `pid`, or -1. */
static int locate_socket(pid_t pid, const char *path)
{
    SCOPED_FREE char *root_path = xasprintf("/proc/%d/root", pid);
    SCOPED_FD int root = open(root_path, O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : locate_in_root(root, path);
}

static bool connect_to(struct exchange *exchange, pid_t pid, const char *path, struct error *error)
{
    SCOPED_FD int file = locate_socket(pid, path);
    if (file < 0)
        return fail(error, "cannot open %s: %m", path);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);

    scoped_close(&exchange->fd);
    exchange->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (exchange->fd < 0 || connect(exchange->fd, (struct sockaddr *)&address, sizeof address) ||
        getsockopt(exchange->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return fail(error, "cannot connect to %s: %m", path);
    return peer.pid == pid || fail(error, "%s belongs to another process", path);
}

bool exchange_send(struct exchange *exchange, pid_t pid, const char *path, struct cursor request,
                   struct error *error)
{
    if (!connect_to(exchange, pid, path, error))
        return false;
    /* A request is far smaller than a new socket's buffer. */
    return send(exchange->fd, request.at, request.left, MSG_NOSIGNAL) == (ssize_t)request.left ||
           fail(error, "cannot write to %s: %m", path);
}

static bool receive_more(struct exchange *exchange, bool *closed, struct error *error)
{
    if (exchange->size > (size_t)MAX_REPLY_MB << 20)
        return fail(error, "its reply is longer than %d MB", MAX_REPLY_MB);
    int64_t left_ms = exchange->deadline_ms - monotonic_ms();
    if (left_ms <= 0)
        return fail(error, "it did not answer in time");
    if (exchange->capacity <= exchange->size + READ_BYTES) {
        exchange->capacity = 2 * (exchange->size + READ_BYTES);
        exchange->reply = xrealloc(exchange->reply, exchange->capacity);
    }

    fiber_wait(exchange->fd, left_ms);
    ssize_t got = read(exchange->fd, exchange->reply + exchange->size, READ_BYTES);
    exchange->size += MAX(got, 0);
    exchange->reply[exchange->size] = '\0';
    *closed = got == 0;
    return got >= 0 || errno == EAGAIN || fail(error, "cannot read its reply: %m");
}

bool exchange_receive(struct exchange *exchange, size_t size, struct error *error)
{
    bool closed = false;
    while (exchange->size < size && !closed)
        if (!receive_more(exchange, &closed, error))
            return false;
    return !closed || fail(error, "it hung up without an answer");
}

bool exchange_receive_all(struct exchange *exchange, struct error *error)
{
    for (bool closed = false; !closed;)
        if (!receive_more(exchange, &closed, error))
            return false;
    return true;
}
