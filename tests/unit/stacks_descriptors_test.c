#include "stacks_probe.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct descriptor describe(int fd)
{
    struct target *self = open_live(getpid(), OWN_ACCESS);
    struct descriptor descriptor;
    cr_assert(target_describe_fd(self, fd, &descriptor));
    target_close(self);
    return descriptor;
}

static void await_readable(int fd)
{
    cr_assert_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 10000), 1);
}

static void assert_is(int fd, enum descriptor_kind kind, const char *label, int64_t pending)
{
    struct descriptor descriptor = describe(fd);
    cr_assert_eq(descriptor.kind, kind);
    cr_assert_str_eq(descriptor.label, label);
    cr_assert_eq(descriptor.pending, pending, "%s has %ld pending", label, descriptor.pending);
}

Test(descriptors, pipes_and_counters_keep_what_they_hold)
{
    int ends[2];
    cr_assert(pipe(ends) == 0 && write(ends[1], "abc", 3) == 3);
    assert_is(ends[0], DESCRIPTOR_PIPE, "pipe", 3);
    assert_is(ends[1], DESCRIPTOR_PIPE, "pipe", 3);
    cr_assert_eq(describe(ends[0]).inode, describe(ends[1]).inode);
    cr_assert_eq(fcntl(ends[0], F_GETFL), O_RDONLY);
    cr_assert_eq(read(ends[0], (char[8]){0}, 8), 3);

    int counter = eventfd(26, 0);
    assert_is(counter, DESCRIPTOR_EVENTFD, "eventfd", 26);
    assert_is(counter, DESCRIPTOR_EVENTFD, "eventfd", 26);
}

Test(descriptors, files_are_known_by_path)
{
    const char *file = scratch_file("file", "text"), *fifo = scratch("fifo");
    cr_assert_eq(mkfifo(fifo, 0600), 0);
    assert_is(open(file, O_RDONLY), DESCRIPTOR_FILE, file, -1);
    assert_is(open(fifo, O_RDONLY | O_NONBLOCK), DESCRIPTOR_PIPE, fifo, 0);
    assert_is(epoll_create1(0), DESCRIPTOR_EPOLL, "epoll", -1);
    assert_is(socket(AF_INET, SOCK_DGRAM, 0), DESCRIPTOR_SOCKET, "socket", -1);
    cr_assert_not(
        target_describe_fd(probe_process(getpid(), NULL)->target, 999, &(struct descriptor){0}));
}

static int listen_on(void *address, socklen_t size)
{
    int listener = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    if (bind(listener, address, size) != 0)
        cr_skip_test("this kind of address is not available");
    cr_assert(listen(listener, 8) == 0 && getsockname(listener, address, &size) == 0);
    return listener;
}

static void check_call_to_self(int listener, void *address, socklen_t size, const char *label)
{
    int client = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    cr_assert_eq(connect(client, address, size), 0);
    await_readable(listener);
    cr_assert(describe(listener).kind == DESCRIPTOR_LISTENER && describe(listener).pending == 1);
    assert_is(client, DESCRIPTOR_SOCKET, textf("socket to %s", label), 0);
    cr_assert(describe(client).own_listener == listener && describe(client).unanswered);

    int served = accept(listener, NULL, NULL);
    cr_assert_eq(describe(listener).pending, 0);
    cr_assert(describe(client).own_listener == listener && !describe(client).unanswered);
    cr_assert(describe(served).own_listener == -1 && describe(served).accepted_from == listener);
    cr_assert_eq(describe(client).accepted_from, -1);

    cr_assert_eq(write(client, "hello", 5), 5);
    await_readable(served);
    cr_assert(describe(served).pending == 5 && describe(client).unanswered);

    /* Once another process serves the connection, it no longer leads back here. */
    int hold[2];
    cr_assert_eq(pipe(hold), 0);
    if (fork() == 0)
        _exit(close(hold[1]) || read(hold[0], (char[1]){0}, 1));
    close(served);
    cr_assert_eq(describe(client).own_listener, -1);
    close(hold[1]);
}

Test(descriptors, tcp)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = listen_on(&address, sizeof address);
    const char *label = textf("127.0.0.1:%d", ntohs(address.sin_port));
    assert_is(listener, DESCRIPTOR_LISTENER, textf("socket listening on %s", label), 0);
    check_call_to_self(listener, &address, sizeof address, label);
}

Test(descriptors, tcp6)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    int listener = listen_on(&address, sizeof address);
    check_call_to_self(listener, &address, sizeof address,
                       textf("[::1]:%d", ntohs(address.sin6_port)));
}

Test(descriptors, tcp_to_a_listener_for_both_families)
{
    struct sockaddr_in6 both = {.sin6_family = AF_INET6};
    cr_assert_eq(inet_pton(AF_INET6, "::ffff:127.0.0.1", &both.sin6_addr), 1);
    int listener = listen_on(&both, sizeof both);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = both.sin6_port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    check_call_to_self(listener, &address, sizeof address,
                       textf("127.0.0.1:%d", ntohs(address.sin_port)));
}

Test(descriptors, unix_socket)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", scratch("socket"));
    int listener = listen_on(&address, sizeof address);
    if (describe(listener).kind != DESCRIPTOR_LISTENER)
        cr_skip_test("this kernel has no unix_diag");
    check_call_to_self(listener, &address, sizeof address, scratch("socket"));
}
