#include "watch/door.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/task_stat.h"
#include "watch/borrow.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/vfs.h>

enum { DEEPEST_TREE = 256 };

bool door_open(struct door *door, struct error *error)
{
    struct {
        uint8_t token[TOKEN_LENGTH / 2];
        unsigned name;
    } random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail(error, "cannot get random bytes: %m");
    spell_token(door->token, random.token);
    char name[48];
    snprintf(name, sizeof name, "poolwatch.%d.%08x", getpid(), random.name);
    snprintf(door->variable, sizeof door->variable, WATCHER_VARIABLE "=%.*s:%s", TOKEN_LENGTH,
             door->token, name);

    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, name);
    SCOPED_FD int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, length) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return fail(error, "cannot open a socket for processes to register on: %m");
    door->listener = take_fd(&listener);
    return true;
}

bool door_inherit(struct door *door, struct error *error)
{
    const char *tree = getenv(TREE_VARIABLE);
    /* Listening again makes us the peer that later hosts see, and let trace them. */
    if (!tree || strlen(tree) <= TOKEN_LENGTH + 1 || listen(SIDE_LISTENER_FD, SOMAXCONN) != 0)
        return fail(error, "only libpoolwatch.so starts a side process");
    memcpy(door->token, tree, TOKEN_LENGTH);
    door->root = (pid_t)strtol(tree + TOKEN_LENGTH + 1, NULL, 10);
    struct task_stat root;
    door->root_began = task_stat_read(door->root, &root) ? root.started : 0;
    door->listener = SIDE_LISTENER_FD;
    fcntl(door->listener, F_SETFD, FD_CLOEXEC);
    unsetenv(TREE_VARIABLE);
    return true;
}

bool door_awaits_heir(struct door *door)
{
    enum { PATIENCE_MS = 2000 };
    if (door->expects_heir)
        door->heir_due_ms = monotonic_ms() + PATIENCE_MS;
    door->expects_heir = false;
    return door->listener >= 0 && monotonic_ms() < door->heir_due_ms;
}

void door_shut(struct door *door)
{
    shutdown(door->listener, SHUT_RD);
    door->is_shut = true;
}

void door_close(struct door *door)
{
    scoped_close(&door->listener);
    door->listener = -1;
}

int door_accept(struct door *door)
{
    return accept4(door->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/* Once the root has ended, its pid may be anybody's. */
static bool descends_from_root(const struct door *door, pid_t pid)
{
    struct task_stat stat;
    for (int depth = 0; depth < DEEPEST_TREE && task_stat_read(pid, &stat); depth++) {
        if (pid == door->root)
            return stat.started == door->root_began;
        pid = stat.parent;
    }
    return false;
}

static void collect_fds(struct msghdr *header, struct visit *visit)
{
    FOR_EACH(fd, visit->fds, MESSAGE_FDS)
        *fd = -1;
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS)
        memcpy(visit->fds, CMSG_DATA(control), control->cmsg_len - CMSG_LEN(0));
}

/* A pipe in place of a file of /proc would hold the watcher up for good. */
static bool is_of_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static void vet_fds(struct visit *visit)
{
    for (int i = 0; i < MESSAGE_FDS; i++) {
        bool fits = visit->kind == MESSAGE_FAREWELL ? may_write_for(visit->pid, visit->fds[i])
                                                    : i == 0 || is_of_proc(visit->fds[i]);
        if (!fits && visit->fds[i] >= 0)
            close(take_fd(&visit->fds[i]));
    }
}

enum hearing door_hear(struct door *door, int connection, struct visit *visit)
{
    struct message message = {0};
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof visit->fds)];
    struct msghdr header = {
        .msg_iov = &(struct iovec){&message, sizeof message},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    if (door->is_shut)
        shutdown(connection, SHUT_RD);
    ssize_t size = recvmsg(connection, &header, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN ? HEARD_NOTHING_YET : HEARD_STRANGER;
    collect_fds(&header, visit);

    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    bool ours = size >= (ssize_t)offsetof(struct message, confined) && peer.pid > 0 &&
                (memcmp(message.token, door->token, TOKEN_LENGTH) == 0 ||
                 descends_from_root(door, peer.pid));
    if (!ours) {
        visit_deinit(visit);
        return HEARD_STRANGER;
    }
    visit->pid = peer.pid;
    visit->kind = message.kind == MESSAGE_FAREWELL ? MESSAGE_FAREWELL : MESSAGE_REGISTER;
    visit->compatible = size == sizeof message && message.version == RECORD_VERSION;
    door->expects_heir |= message.confined != 0;
    vet_fds(visit);
    return HEARD_HOST;
}

void visit_deinit(struct visit *visit)
{
    FOR_EACH(fd, visit->fds, MESSAGE_FDS)
        scoped_close(fd);
}
