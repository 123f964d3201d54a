#include "watcher/enrol.h"

#include "record/record.h"
#include "watcher/filter.h"
#include "watcher/launch.h"
#include "watcher/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>
#include <poll.h>
#include <unistd.h>

enum { LAST_REPORT_MS = 2000, ATTEMPTS = 100, RETRY_PAUSE_MS = 1 };

static struct rendezvous watcher;
static bool host_has_ptracer, host_is_confined, host_is_squeezed;

bool enrol_as_squeezed(void)
{
    bool is_news = !host_is_squeezed;
    host_is_squeezed = true;
    return is_news;
}

void enrol_as_confined(void)
{
    host_is_confined = true;
}

void enrol_leave_ptracer(void)
{
    host_has_ptracer = true;
}

static long open_socket(void)
{
    return SYSCALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Returns the connection or -errno. Anyone can take an abstract name, so the peer is checked. */
static long call_watcher(pid_t *pid)
{
    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, watcher.name);
    long fd = open_socket();
    if (fd < 0)
        return fd;
    struct ucred peer = {0};
    long failure = SYSCALL(connect, fd, &address, length);
    if (failure == -ECONNREFUSED && watcher.invites) {
        length = watcher_file_address(&address, watcher.name);
        failure = SYSCALL(connect, fd, &address, length) ? -ECONNREFUSED : 0;
    }
    if (!failure)
        failure =
            SYSCALL(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (!failure && !tree_trusts(peer.uid))
        failure = -EPERM;
    if (failure) {
        SYSCALL(close, fd);
        return failure;
    }
    *pid = peer.pid;
    return fd;
}

static long send_message(long connection, enum message_kind kind, const int *fds, size_t count)
{
    struct message message = {.version = RECORD_VERSION, .kind = kind};
    message.facts.stderr_file = stderr_file();
    message.facts.confined = host_is_confined;
    message.facts.squeezed = host_is_squeezed;
    message.facts.owns_watcher = launch_owns_watcher();
    memcpy(message.token, watcher.token, TOKEN_LENGTH);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MESSAGE_FDS * sizeof *fds)] = "";
    struct msghdr header = {
        .msg_iov = &(struct iovec){&message, sizeof message},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(count * sizeof *fds),
    };
    struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    *rights = (struct cmsghdr){CMSG_LEN(count * sizeof *fds), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, count * sizeof *fds);
    return MIN(SYSCALL(sendmsg, connection, &header, MSG_NOSIGNAL), 0);
}

/* Whoever binds the name starts the watcher. Returns its pid, or -errno. */
static long try_to_launch(long *connection)
{
    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, watcher.name);
    long listener = open_socket();
    if (listener < 0)
        return listener;
    long result = SYSCALL(bind, listener, &address, length);
    if (!result)
        result = SYSCALL(listen, listener, SOMAXCONN);
    /* We get in line first, or the watcher could find nobody there and leave. */
    if (!result)
        result = *connection = call_watcher(&(pid_t){0});
    if (result >= 0)
        result = launch_side_process((int)listener, &watcher);
    SYSCALL(close, listener);
    if (result < 0 && *connection >= 0)
        SYSCALL(close, *connection);
    if (result < 0)
        *connection = result;
    return result;
}

static long call_side_process(void)
{
    /* A fork keeps its parent's watcher, though it may have lost sight of the tree's root. But the
     * daemon of a service takes a new one, as the old must end with that parent: see launch.c. */
    static struct rendezvous side_process;
    static long session;
    long earlier_session = session;
    session = SYSCALL(getsid, 0);
    if (!*side_process.name)
        tree_side_process(&side_process, false);
    else if (session != earlier_session && !host_is_confined && tree_is_service())
        tree_side_process(&side_process, true);
    watcher = side_process;
    pid_t pid = 0;
    long connection = call_watcher(&pid);
    if (connection == -EPERM) {
        tree_side_process(&watcher, true);
        connection = call_watcher(&pid);
    }
    for (int round = 0; round < ATTEMPTS && connection == -ECONNREFUSED; round++) {
        pid = (pid_t)try_to_launch(&connection);
        if (connection == -EADDRINUSE) {
            raw_poll(NULL, 0, RETRY_PAUSE_MS);
            connection = call_watcher(&pid);
        }
    }
    /* Under Yama, only an ancestor may see our system calls without this. */
    if (connection >= 0 && pid > 0 && !host_has_ptracer)
        SYSCALL(prctl, PR_SET_PTRACER, pid);
    return connection;
}

static long register_record(long connection, int memfd)
{
    /* Opened here, these keep working for the watcher after we have dropped root. */
    static const char *const files[] = {"/proc/self/maps", "/proc/self/mem"};
    int fds[MESSAGE_FDS] = {memfd};
    size_t count = 1;
    while (count < MESSAGE_FDS && (fds[count] = (int)SYSCALL(openat, AT_FDCWD, files[count - 1],
                                                             O_RDONLY | O_CLOEXEC)) >= 0)
        count++;
    long failure = send_message(connection, MESSAGE_REGISTER, fds, count);
    while (--count)
        SYSCALL(close, fds[count]);
    SYSCALL(close, connection);
    return failure;
}

static long find_watcher_and_register(int memfd)
{
    long connection = tree_invitation(&watcher) ? call_watcher(&(pid_t){0}) : -ECONNREFUSED;
    if (connection == -ECONNREFUSED)
        connection = call_side_process();
    return connection < 0 ? connection : register_record(connection, memfd);
}

bool enrol(void)
{
    if (!filter_allows_enrolling()) {
        /* Whoever has invited us finds this process without its help. */
        if (!tree_invitation(&watcher))
            say_unwatched("its seccomp filter may forbid it; use `poolwatch run`", -EPERM);
        return false;
    }
    int memfd = record_create();
    if (memfd < 0) {
        say_unwatched("cannot create its record", memfd);
        return false;
    }
    /* A watcher that was just retiring hangs up. */
    long failure = -EPIPE;
    for (int round = 0; round < ATTEMPTS && (failure == -EPIPE || failure == -ECONNRESET); round++)
        failure = find_watcher_and_register(memfd);
    SYSCALL(close, memfd);
    if (failure == -ENOENT)
        say_unwatched("cannot find the poolwatch command from the library, through /proc", failure);
    else if (failure == -ENOTSUP)
        say_unwatched("cannot start the watcher from within its sandbox; use `poolwatch run`",
                      failure);
    else if (failure)
        say_unwatched("cannot start or reach the watcher", failure);
    return true;
}

void enrol_update(void)
{
    long connection = call_watcher(&(pid_t){0});
    if (connection < 0)
        return;
    send_message(connection, MESSAGE_UPDATE, &(int){0}, 0);
    SYSCALL(close, connection);
}

void enrol_announce_exit(bool has_news)
{
    long connection = call_watcher(&(pid_t){0});
    if (connection < 0)
        return;
    enum message_kind kind = has_news ? MESSAGE_EXITING : MESSAGE_EXITING_QUIETLY;
    if (send_message(connection, kind, &(int){STDERR_FILENO}, stderr_is_open()) == 0)
        raw_poll(&(struct pollfd){(int)connection, POLLIN, 0}, 1, LAST_REPORT_MS);
    /* The watcher sends a byte if it is about to end. */
    if (SYSCALL(recvfrom, connection, &(char){0}, 1, MSG_DONTWAIT) == 1)
        launch_await_end();
    SYSCALL(close, connection);
}
