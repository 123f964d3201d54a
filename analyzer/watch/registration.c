#include "watch/registration.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "base/task_stat.h"
#include "watch/host_stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

static int listen_on(const struct sockaddr_un *address, socklen_t length)
{
    static const long calls[] = {SYS_bind, SYS_listen, SYS_accept4, SYS_recvmsg, SYS_getsockopt};
    bool fatal = syscall_probe(SYS_socket, AF_UNIX) == SYSCALL_KILLS;
    FOR_EACH(call, calls, COUNT_OF(calls))
        fatal |= syscall_probe(*call, -1) == SYSCALL_KILLS;
    errno = EPERM;
    SCOPED_FD int fd =
        fatal ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = fd >= 0 && bind(fd, (const struct sockaddr *)address, length) == 0 &&
                   listen(fd, SOMAXCONN) == 0;
    return listens ? take_fd(&fd) : -1;
}

bool listener_open(struct host_listener *listener, struct error *error)
{
    struct {
        uint8_t token[TOKEN_LENGTH / 2];
        unsigned name;
    } random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail(error, "cannot get random bytes: %m");
    spell_token(listener->token, random.token);
    char name[48];
    snprintf(name, sizeof name, WATCHER_NAME_PREFIX "%d.%08x", getpid(), random.name);
    snprintf(listener->variable, sizeof listener->variable, WATCHER_VARIABLE "=%.*s:%s",
             TOKEN_LENGTH, listener->token, name);

    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, name);
    watcher_file_address(&listener->file_address, name);
    listener->socket = listen_on(&address, length);
    return listener->socket >= 0 ||
           fail(error, "cannot open a socket for processes to register on: %m");
}

void listener_open_file(struct host_listener *listener)
{
    /* A host may have become another user. The token keeps all others out. */
    mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
    listener->file_socket = listen_on(&listener->file_address, sizeof listener->file_address);
    umask(mask);
}

bool listener_inherit(struct host_listener *listener, struct error *error)
{
    const char *tree = getenv(TREE_VARIABLE);
    /* Listening again makes us the peer that later hosts see, and let trace them. */
    if (!tree || strlen(tree) <= TOKEN_LENGTH + 1 || listen(SIDE_LISTENER_FD, SOMAXCONN) != 0)
        return fail(error, "only libpoolwatch.so starts a side process");
    memcpy(listener->token, tree, TOKEN_LENGTH);
    listener->root = (pid_t)strtol(tree + TOKEN_LENGTH + 1, NULL, 10);
    struct task_stat root;
    listener->root_began = task_stat_read(listener->root, &root) ? root.started : 0;
    listener->socket = SIDE_LISTENER_FD;
    fcntl(listener->socket, F_SETFD, FD_CLOEXEC);
    unsetenv(TREE_VARIABLE);
    return true;
}

bool listener_awaits_daemon(struct host_listener *listener)
{
    enum { PATIENCE_MS = 2000 };
    if (listener->expects_daemon)
        listener->daemon_due_ms = monotonic_ms() + PATIENCE_MS;
    listener->expects_daemon = false;
    return listener->socket >= 0 && monotonic_ms() < listener->daemon_due_ms;
}

void listener_shut(struct host_listener *listener)
{
    shutdown(listener->socket, SHUT_RD);
    listener->is_shut = true;
}

void listener_close(struct host_listener *listener)
{
    scoped_close(&listener->socket);
    if (listener->file_socket >= 0) {
        unlink(listener->file_address.sun_path);
        close(listener->file_socket);
    }
    listener->socket = listener->file_socket = -1;
}

void listener_deinit(struct host_listener *listener)
{
    FOR_EACH(connection, listener->silent, listener->silent_count)
        close(*connection);
    listener_close(listener);
}

/* -1 if nobody is waiting. */
static int accept_next(struct host_listener *listener)
{
    const int sockets[] = {listener->socket, listener->file_socket};
    int connection = -1;
    FOR_EACH(each, sockets, COUNT_OF(sockets))
        if (*each >= 0 && connection < 0)
            connection = accept4(*each, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return connection;
}

/* Once the root has ended, its pid may be anybody's. */
static bool descends_from_root(const struct host_listener *listener, pid_t pid)
{
    struct task_stat root;
    return pid_is_within(pid, listener->root) && task_stat_read(listener->root, &root) &&
           root.started == listener->root_began;
}

static void collect_fds(struct msghdr *header, struct host_message *received)
{
    FOR_EACH(fd, received->fds, MESSAGE_FDS)
        *fd = -1;
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS)
        memcpy(received->fds, CMSG_DATA(control), control->cmsg_len - CMSG_LEN(0));
}

/* A pipe in place of a file of /proc would hold the watcher up for good. */
static bool is_of_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static void vet_fds(struct host_message *received)
{
    for (int i = 0; i < MESSAGE_FDS; i++) {
        bool fits = received->kind == MESSAGE_REGISTER
                        ? i == 0 || is_of_proc(received->fds[i])
                        : may_write_for(received->pid, received->fds[i]);
        if (!fits && received->fds[i] >= 0)
            close(take_fd(&received->fds[i]));
    }
}

static void host_message_deinit(struct host_message *received)
{
    FOR_EACH(fd, received->fds, MESSAGE_FDS)
        scoped_close(fd);
}

enum reception { RECEIVED_NOTHING_YET, RECEIVED_FROM_STRANGER, RECEIVED_FROM_HOST };

static enum reception receive(struct host_listener *listener, int connection,
                              struct host_message *received)
{
    struct message message = {0};
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof received->fds)];
    struct msghdr header = {
        .msg_iov = &(struct iovec){&message, sizeof message},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    if (listener->is_shut)
        shutdown(connection, SHUT_RD);
    ssize_t size = recvmsg(connection, &header, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN ? RECEIVED_NOTHING_YET : RECEIVED_FROM_STRANGER;
    collect_fds(&header, received);

    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    bool ours = size >= (ssize_t)offsetof(struct message, facts) && peer.pid > 0 &&
                (memcmp(message.token, listener->token, TOKEN_LENGTH) == 0 ||
                 descends_from_root(listener, peer.pid));
    if (!ours) {
        host_message_deinit(received);
        return RECEIVED_FROM_STRANGER;
    }
    received->pid = peer.pid;
    received->kind = message.kind <= MESSAGE_UPDATE ? message.kind : MESSAGE_REGISTER;
    received->facts = message.facts;
    received->compatible = size == sizeof message && message.version == RECORD_VERSION;
    listener->expects_daemon |= message.facts.confined != 0;
    vet_fds(received);
    return RECEIVED_FROM_HOST;
}

/* False if the connection must be read again later. */
static bool serve(struct host_listener *listener, int connection, message_handler *handle,
                  void *context)
{
    struct host_message received;
    enum reception reception = receive(listener, connection, &received);
    if (reception == RECEIVED_NOTHING_YET)
        return false;
    if (reception == RECEIVED_FROM_HOST) {
        handle(context, &received, connection);
        host_message_deinit(&received);
    }
    close(connection);
    return true;
}

void listener_serve(struct host_listener *listener, message_handler *handle, void *context)
{
    int *silent = listener->silent;
    size_t kept = 0;
    FOR_EACH(connection, silent, listener->silent_count)
        if (!serve(listener, *connection, handle, context))
            silent[kept++] = *connection;
    listener->silent_count = kept;

    for (int connection; (connection = accept_next(listener)) >= 0;) {
        if (serve(listener, connection, handle, context))
            continue;
        if (listener->silent_count == MOST_SILENT) {
            close(silent[0]);
            memmove(silent, silent + 1, --listener->silent_count * sizeof *silent);
        }
        silent[listener->silent_count++] = connection;
    }
}
