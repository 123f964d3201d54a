#include "capture/target/clients.h"
#include "capture/target/live/socket_rows.h"
#include "stacks_probe.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>
#include <utlist.h>

struct server {
    int fd;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } address;
    socklen_t size;
};

static bool start(struct server *server)
{
    server->fd = socket(server->address.any.sa_family, SOCK_STREAM, 0);
    if (server->address.any.sa_family != AF_UNIX)
        setsockopt(server->fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    return bind(server->fd, &server->address.any, server->size) == 0 &&
           listen(server->fd, 16) == 0 &&
           getsockname(server->fd, &server->address.any, &server->size) == 0;
}

static struct server on_loopback(void)
{
    return (struct server){.address.v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}},
                           .size = sizeof(struct sockaddr_in)};
}

static int call(const struct server *server)
{
    int fd = socket(server->address.any.sa_family, SOCK_STREAM, 0);
    return connect(fd, &server->address.any, server->size) == 0 ? fd : -1;
}

static bool await_event(int fd, short event)
{
    return poll(&(struct pollfd){.fd = fd, .events = event}, 1, 10000) == 1;
}

static void say(int from, int to)
{
    cr_assert(write(from, "?", 1) == 1 && await_event(to, POLLIN));
}

static void hear(int fd)
{
    cr_assert_eq(read(fd, (char[1]){0}, 1), 1);
}

static struct waiting_clients clients_of(pid_t pid, const char *address)
{
    struct target *target = open_live(pid, OWN_ACCESS);
    struct snapshot snapshot;
    snapshot_init(&snapshot, pid, "test");
    target_read_clients(target, &snapshot);
    struct waiting_clients found = {0};
    const struct waiting_clients *clients;
    DL_FOREACH(snapshot.clients, clients)
        if (strcmp(clients->address, address) == 0) {
            cr_assert_null(found.address, "%s is listed twice", address);
            found = *clients;
            found.address = address;
        }
    snapshot_deinit(&snapshot);
    target_close(target);
    return found;
}

static const char *port_of(const struct server *server)
{
    return textf("port %d", ntohs(server->address.v4.sin_port));
}

#define ASSERT_WAITING(name, unread_count, unanswered_count)           \
    do {                                                               \
        struct waiting_clients clients = clients_of(getpid(), (name)); \
        cr_assert_not_null(clients.address);                           \
        cr_assert_eq(clients.unread, unread_count);                    \
        cr_assert_eq(clients.unanswered, unanswered_count);            \
    } while (0)

static void follow_a_request(const struct server *server, const char *name, bool timed)
{
    ASSERT_WAITING(name, 0, 0);
    int client = call(server);
    cr_assert(await_event(server->fd, POLLIN));
    ASSERT_WAITING(name, 1, 0);
    cr_assert_eq(clients_of(getpid(), name).longest_unread_ms >= 0, timed);
    int served = accept(server->fd, NULL, NULL);
    ASSERT_WAITING(name, 0, 0); /* it has asked nothing yet */
    say(client, served);
    ASSERT_WAITING(name, 1, 0);
    hear(served);
    ASSERT_WAITING(name, 0, timed);
    say(served, client);
    ASSERT_WAITING(name, 0, 0); /* idle and kept alive, though the client has not read yet */
    hear(client);
    say(client, served);
    close(client);
    cr_assert(await_event(served, POLLRDHUP));
    ASSERT_WAITING(name, 0, 0); /* nobody is left to wait */
}

Test(clients, ipv4)
{
    struct server server = on_loopback();
    cr_assert(start(&server));
    follow_a_request(&server, port_of(&server), true);
}

Test(clients, ipv6)
{
    struct server server = {.address.v6 = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback},
                            .size = sizeof(struct sockaddr_in6)};
    if (!start(&server))
        cr_skip_test("there is no IPv6 here");
    follow_a_request(&server, port_of(&server), true);
}

Test(clients, unix_socket)
{
    struct server server = {.address.local.sun_family = AF_UNIX,
                            .size = sizeof server.address.local};
    snprintf(server.address.local.sun_path, sizeof server.address.local.sun_path, "%s",
             scratch("socket"));
    cr_assert(start(&server));
    follow_a_request(&server, scratch("socket"), false);
}

Test(clients, listeners_that_share_a_port_are_one)
{
    struct server first = on_loopback();
    cr_assert(start(&first));
    struct server second = first;
    cr_assert(start(&second) && call(&first) >= 0);
    cr_assert_gt(poll((struct pollfd[]){{first.fd, POLLIN, 0}, {second.fd, POLLIN, 0}}, 2, 10000),
                 0);
    ASSERT_WAITING(port_of(&first), 1, 0);
}

Test(clients, a_filter_that_kills_on_netlink_leaves_the_unread)
{
    struct server server = on_loopback();
    cr_assert(start(&server) && call(&server) >= 0 && await_event(server.fd, POLLIN));
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    cr_assert_eq(seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(socket), 1,
                                  SCMP_A0(SCMP_CMP_EQ, AF_NETLINK)),
                 0);
    cr_assert_eq(seccomp_load(filter), 0);
    seccomp_release(filter);
    struct waiting_clients clients = clients_of(getpid(), port_of(&server));
    cr_assert(clients.unread == 1 && clients.longest_unread_ms == -1);
}

static void serve_in_a_container(struct server *server, int ready)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 ||
        ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback) != 0)
        _exit(1);
    if (start(server) && call(server) >= 0 && await_event(server->fd, POLLIN) &&
        write(ready, server, sizeof *server) > 0)
        pause();
    _exit(1);
}

Test(clients, another_network_namespace_takes_no_privilege)
{
    enum { NOBODY = 65534 };
    if (getuid() == 0)
        cr_assert(setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    int ready[2];
    cr_assert_eq(pipe(ready), 0);
    struct server server = on_loopback();
    pid_t container = fork();
    if (container == 0)
        serve_in_a_container(&server, ready[1]);
    close(ready[1]);
    if (read(ready[0], &server, sizeof server) <= 0)
        cr_skip_test("user namespaces are not allowed here");
    struct waiting_clients clients = clients_of(container, port_of(&server));
    kill(container, SIGKILL);
    cr_assert(clients.unread == 1 && clients.longest_unread_ms >= 0);
    cr_assert_null(clients_of(getpid(), port_of(&server)).address);
}

Test(clients, proc_shows_a_unix_socket_that_is_not_accepted)
{
    char text[] = "Num       RefCount Protocol Flags    Type St Inode Path\n"
                  "0000000000000000: 00000002 00000000 00010000 0001 01 4711 /run/my app.sock\n"
                  "0000000000000000: 00000002 00000000 00000000 0001 02     0 /run/my app.sock\n";
    UT_array rows;
    utarray_init(&rows, &socket_row_icd);
    struct arena names;
    arena_init(&names);
    unix_rows_parse(text, &names, &rows);
    cr_assert_eq(utarray_len(&rows), 2);
    const struct socket_row *row = utarray_front(&rows);
    cr_assert(row[0].listening && row[0].inode == 4711 && row[1].open && !row[1].inode);
    cr_assert_str_eq(row[1].local.name, "/run/my app.sock");
    utarray_done(&rows);
    arena_deinit(&names);
}
