#include "base/macros.h"
#include "base/task_stat.h"
#include "capture/target/clients.h"
#include "capture/threads/syscalls.h"
#include "capture/waits/follow.h"
#include "capture/waits/io.h"
#include "own_machine.h"
#include "stacks_probe.h"

#include <arpa/inet.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* Runs the statements in a new process that has no descriptors above 2 but `fds`. */
#define ACTOR(fds, ...)       \
    ({                        \
        pid_t actor = fork(); \
        if (actor == 0) {     \
            keep_only(fds);   \
            __VA_ARGS__;      \
            rest();           \
        }                     \
        actor;                \
    })
#define FD(fd) (UINT64_C(1) << (fd))

static void keep_only(uint64_t fds)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 3; fd < 64; fd++)
        if (!(fds & FD(fd)))
            close(fd);
}

static void rest(void)
{
    sigset_t none;
    sigemptyset(&none);
    for (;;)
        sigwaitinfo(&none, NULL);
}

static pid_t idler(uint64_t fds)
{
    return ACTOR(fds, (void)0);
}

static void hear(int fd)
{
    if (read(fd, (char[256]){0}, 256) <= 0)
        _exit(EXIT_FAILURE);
}

static void say(int fd, size_t bytes)
{
    must(write(fd, (char[256]){0}, bytes) == (ssize_t)bytes, "write");
}

static void await_event(int fd, short event)
{
    must(poll(&(struct pollfd){.fd = fd, .events = event}, 1, 20000) == 1, "poll");
}

static int epoll_on(const int *fds, size_t count)
{
    int set = epoll_create1(0);
    FOR_EACH(fd, fds, count)
        epoll_ctl(set, EPOLL_CTL_ADD, *fd, &(struct epoll_event){.events = EPOLLIN});
    return set;
}

static void await_any(const int *fds, size_t count)
{
    epoll_pwait(epoll_on(fds, count), &(struct epoll_event){0}, 1, -1, NULL);
}

struct server {
    int fd, protocol;
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_un local;
    } address;
    socklen_t size;
};

static struct server listen_at(struct server server, int backlog)
{
    server.fd = socket(server.address.any.sa_family, SOCK_STREAM, server.protocol);
    if (server.fd < 0)
        cr_skip_test("this kernel lacks the protocol");
    if (server.address.any.sa_family != AF_UNIX)
        setsockopt(server.fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    cr_assert(bind(server.fd, &server.address.any, server.size) == 0 &&
              listen(server.fd, backlog) == 0 &&
              getsockname(server.fd, &server.address.any, &server.size) == 0);
    return server;
}

static const struct server any_port = {.address.inet = {.sin_family = AF_INET},
                                       .size = sizeof(struct sockaddr_in)};

static struct server unix_server(void)
{
    struct server server = {.address.local.sun_family = AF_UNIX,
                            .size = sizeof server.address.local};
    snprintf(server.address.local.sun_path, sizeof server.address.local.sun_path, "%s",
             scratch("socket"));
    return listen_at(server, 8);
}

static int ask(const struct server *server)
{
    int fd = socket(server->address.any.sa_family, SOCK_STREAM, server->protocol);
    must(connect(fd, &server->address.any, server->size) == 0, "connect");
    say(fd, 100);
    return fd;
}

static int take_request(const struct server *server)
{
    int fd = accept(server->fd, NULL, NULL);
    hear(fd);
    return fd;
}

struct watch {
    struct target *target;
    struct snapshot snapshot;
};

static struct watch *watch_of(pid_t pid)
{
    static struct watch watches[8], *next = watches;
    next->target = probe_process(pid, NULL)->target;
    snapshot_init(&next->snapshot, pid, "actor");
    return next++;
}

static struct snapshot *look_again(struct watch *watch)
{
    struct snapshot *snapshot = &watch->snapshot;
    struct look_context look = {.target = watch->target, .snapshot = snapshot};
    snapshot_deinit(snapshot);
    snapshot_init(snapshot, target_pid(watch->target), "actor");
    cr_assert(target_list_threads(look.target, snapshot, NULL));
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        cr_assert(target_inspect_thread(look.target, NULL, thread));
        native_classify_wait(&look, thread);
    }
    follow_glibc_waits(&look);
    target_read_clients(look.target, snapshot);
    links_note_listeners(&look);
    links_read(&look);
    return snapshot;
}

/* The second look in a row that finds the process in that wait. The first may have shared an older
 * reading of the sockets. */
static struct snapshot *once_in(struct watch *watch, enum wait_kind kind)
{
    for (int in_a_row = 0; in_a_row < 2; sched_yield()) {
        const struct thread *thread = look_again(watch)->threads;
        struct task_stat stat; /* any call may be held up for a moment, in state D */
        bool sleeps = task_stat_read(thread->tid, &stat) && stat.state == 'S' &&
                      (kind != WAIT_SYSTEM || syscall_name(thread));
        in_a_row = sleeps && thread->wait.kind == kind ? in_a_row + 1 : 0;
    }
    return &watch->snapshot;
}

static void await_rest(pid_t pid)
{
    struct watch *watch = watch_of(pid);
    while (look_again(watch)->threads->kernel.syscall != SYS_rt_sigtimedwait)
        sched_yield();
}

static const struct link *assert_leads_to(const struct link *link, enum link_kind kind, pid_t peer)
{
    cr_assert_not_null(link);
    cr_assert(link->kind == kind && link->end == END_LOCAL);
    cr_assert_eq(link->peer_count, 1);
    cr_assert_eq(link->peers[0], peer);
    return link;
}

TestSuite(links, .timeout = 60);

static void follow_a_call(struct server server)
{
    int go[2];
    cr_assert_eq(pipe(go), 0);
    pid_t callee = ACTOR(FD(server.fd) | FD(go[0]), hear(go[0]), take_request(&server));
    close(server.fd);
    pid_t caller = ACTOR(0, hear(ask(&server)));
    struct watch *calling = watch_of(caller), *called = watch_of(callee);
    const struct link *link = once_in(calling, WAIT_READ)->threads->wait.link;
    cr_assert(assert_leads_to(link, LINK_SOCKET, callee)->is_unread);
    const struct waiting_clients *clients = once_in(called, WAIT_READ)->clients;
    cr_assert(clients->listens && clients->unaccepted == 1 && clients->inode == link->listener);

    say(go[1], 1);
    await_rest(callee);
    clients = look_again(called)->clients;
    cr_assert(clients->unanswered == 1 && clients->unread == 0 && clients->connections == 1);
    cr_assert(clients->caller_count == 1 && clients->callers[0] == caller);
    cr_assert(clients->server_count == 1 && clients->servers[0] == callee);
    link = assert_leads_to(once_in(calling, WAIT_READ)->threads->wait.link, LINK_SOCKET, callee);
    cr_assert(!link->is_unread && link->listener == clients->inode);
}

Test(links, tcp)
{
    follow_a_call(listen_at(any_port, 8));
}

Test(links, unix_socket)
{
    follow_a_call(unix_server());
}

Test(links, unix_socket_from_another_network)
{
    struct server server = unix_server();
    pid_t callee = ACTOR(FD(server.fd), await_event(accept(server.fd, NULL, NULL), POLLIN));
    close(server.fd);
    pid_t caller = ACTOR(0, must(unshare(CLONE_NEWNET) == 0, "unshare"), hear(ask(&server)));
    await_rest(callee);
    const struct waiting_clients *clients = look_again(watch_of(callee))->clients;
    cr_assert_eq(clients->unread, 1);
    const struct link *link = once_in(watch_of(caller), WAIT_READ)->threads->wait.link;
    cr_assert_eq(assert_leads_to(link, LINK_SOCKET, callee)->listener, clients->inode);
}

Test(links, a_call_to_its_own_port_beside_a_wake_up_pipe)
{
    struct server server = listen_at(any_port, 8);
    int wake[2];
    cr_assert_eq(pipe(wake), 0);
    pid_t pid =
        ACTOR(FD(server.fd) | FD(wake[0]) | FD(wake[1]),
              poll((struct pollfd[]){{wake[0], POLLIN, 0}, {ask(&server), POLLIN, 0}}, 2, -1));
    close(server.fd);
    const struct wait *wait = &once_in(watch_of(pid), WAIT_POLL)->threads->wait;
    cr_assert(assert_leads_to(wait->link, LINK_SOCKET, pid)->is_unread && !wait->hears_clients);
}

Test(links, an_event_loop_hears_clients_and_lists_its_upstream)
{
    struct server front = listen_at(any_port, 8), back = listen_at(any_port, 8);
    pid_t proxy = ACTOR(FD(front.fd), await_any((int[]){front.fd, ask(&back)}, 2));
    const struct snapshot *seen = once_in(watch_of(proxy), WAIT_POLL);
    cr_assert(seen->threads->wait.hears_clients && !seen->threads->wait.link);
    cr_assert_geq(assert_leads_to(seen->links, LINK_SOCKET, getpid())->waited_ms, 0);
}

Test(links, a_full_fifo_leads_to_its_reader)
{
    const char *path = scratch("fifo");
    cr_assert_eq(mkfifo(path, 0600), 0);
    pid_t writer = ACTOR(0, for (int fd = open(path, O_WRONLY);;) say(fd, 256));
    struct watch *watch = watch_of(writer);
    const struct link *link = once_in(watch, WAIT_SYSTEM)->threads->wait.link;
    cr_assert(link && link->end == END_NOBODY);
    pid_t reader = ACTOR(0, open(path, O_RDONLY));
    await_rest(reader);
    link = assert_leads_to(once_in(watch, WAIT_WRITE)->threads->wait.link, LINK_PIPE, reader);
    cr_assert_str_eq(link->label, path);
}

Test(links, a_file_lock_leads_to_whoever_has_inherited_it)
{
    const char *path = scratch_file("lock", "");
    int fd = open(path, O_RDONLY);
    cr_assert_eq(flock(fd, LOCK_EX), 0);
    pid_t holder = idler(FD(fd));
    close(fd);
    await_rest(holder);
    pid_t waiter = ACTOR(0, flock(open(path, O_RDONLY), LOCK_EX));
    const struct wait *wait = &once_in(watch_of(waiter), WAIT_SYSTEM)->threads->wait;
    assert_leads_to(wait->link, LINK_FILE_LOCK, holder);
    cr_assert_str_eq(wait->detail, textf("flock %s", path));
}

static pthread_mutex_t *map_mutex(int fd)
{
    return mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

Test(links, a_mutex_in_a_mapped_file_leads_to_its_owner)
{
    const char *path = scratch_file("lock", "");
    int fd = open(path, O_RDWR);
    cr_assert_eq(ftruncate(fd, sizeof(pthread_mutex_t)), 0);
    pthread_mutex_t *mutex = map_mutex(fd);
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    cr_assert_eq(pthread_mutex_init(mutex, &shared), 0);
    pid_t holder = ACTOR(FD(fd), pthread_mutex_lock(mutex));
    await_rest(holder);
    pid_t waiter = ACTOR(0, pthread_mutex_lock(mutex));
    const struct wait *wait = &once_in(watch_of(waiter), WAIT_LOCK)->threads->wait;
    assert_leads_to(wait->link, LINK_FILE_LOCK, holder);
    cr_assert_str_eq(wait->link->label, path);
}

Test(links, a_wait_for_one_child_of_two)
{
    pid_t parent = ACTOR(0, idler(0), waitpid(idler(0), NULL, 0));
    const struct link *link = once_in(watch_of(parent), WAIT_SYSTEM)->threads->wait.link;
    cr_assert(link && link->kind == LINK_CHILD && link->peer_count == 1);
    cr_assert_gt(link->peers[0], parent + 1);
}

static void poll_a_childs_output(int report)
{
    int out[2], err[2];
    must(pipe(out) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, err) == 0, "pipe");
    pid_t child = idler(FD(out[1]) | FD(err[1]));
    must(write(report, &child, sizeof child) > 0 && !close(out[1]) && !close(err[1]), "write");
    await_any((int[]){out[0], err[0]}, 2);
}

Test(links, a_private_loop_leads_to_the_child_that_it_polls)
{
    int report[2];
    cr_assert_eq(pipe(report), 0);
    pid_t parent = ACTOR(FD(report[1]), poll_a_childs_output(report[1])), child;
    cr_assert_eq(read(report[0], &child, sizeof child), sizeof child);
    await_rest(child);
    const struct link *link = once_in(watch_of(parent), WAIT_POLL)->threads->wait.link;
    cr_assert(link && link->peer_count == 1 && link->peers[0] == child);
}

Test(links, a_poll_is_not_about_the_pipe_from_its_parent)
{
    int lifeline[2];
    cr_assert_eq(pipe(lifeline), 0);
    pid_t worker = ACTOR(FD(lifeline[0]), await_any((int[]){lifeline[0], eventfd(0, 0)}, 2));
    const struct snapshot *seen = once_in(watch_of(worker), WAIT_POLL);
    cr_assert(!seen->links && !seen->threads->wait.is_inward);
}

Test(links, a_poll_that_only_the_process_itself_can_end)
{
    int wake[2];
    pid_t pid =
        ACTOR(0, must(pipe(wake) == 0, "pipe"), await_any((int[]){wake[0], eventfd(0, 0)}, 2));
    cr_assert(once_in(watch_of(pid), WAIT_POLL)->threads->wait.is_inward);
}

TestSuite(clients, .timeout = 60);

Test(clients, a_process_that_holds_only_a_connection_has_a_client)
{
    struct server server = listen_at(any_port, 8);
    ask(&server);
    int served = take_request(&server);
    pid_t backend = idler(FD(served));
    close(served);
    await_rest(backend);
    const struct waiting_clients *clients = look_again(watch_of(backend))->clients;
    cr_assert(clients && !clients->listens && clients->unanswered == 1);
    cr_assert_eq(clients->server_count, 2);
}

Test(clients, a_shared_port_does_not_share_its_clients)
{
    struct server hung = listen_at(any_port, 8);
    ask(&hung);
    await_event(hung.fd, POLLIN);
    struct server well = listen_at(hung, 8);
    pid_t pid = ACTOR(FD(well.fd), accept(well.fd, NULL, NULL));
    const struct snapshot *seen = once_in(watch_of(pid), WAIT_ACCEPT);
    cr_assert(seen->clients->unread == 0 && seen->threads->wait.hears_clients);
}

Test(clients, multipath)
{
    struct server server = any_port;
    server.protocol = 262;
    server = listen_at(server, 8);
    ask(&server);
    await_event(accept(server.fd, NULL, NULL), POLLIN);
    cr_assert_eq(look_again(watch_of(getpid()))->clients->unread, 1);
}

Test(clients, one_that_keeps_sending_has_waited_since_its_first_byte_and_may_give_up)
{
    struct server server = listen_at(any_port, 8);
    int client = ask(&server), served = accept(server.fd, NULL, NULL);
    struct watch *watch = watch_of(getpid());
    while (look_again(watch)->clients->longest_unread_ms < 200)
        poll(NULL, 0, 20), say(client, 1);
    close(client);
    await_event(served, POLLRDHUP);
    while (look_again(watch)->clients->gave_up == 0)
        poll(NULL, 0, 20);
    const struct waiting_clients *clients = look_again(watch)->clients;
    cr_assert(clients->gave_up == 1 && clients->unread == 0);
}

Test(clients, a_full_queue_turns_them_away)
{
    struct server server = listen_at(any_port, 0);
    ask(&server);
    struct watch *watch = watch_of(getpid());
    cr_assert_eq(look_again(watch)->clients->turned_away, 0);
    (void)!connect(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), &server.address.any,
                   server.size);
    while (look_again(watch)->clients->turned_away == 0)
        sched_yield();
}

Test(clients, a_loop_that_ignores_them_may_keep_them_for_its_quiet_connection)
{
    struct server server = listen_at(any_port, 8), upstream = listen_at(any_port, 8);
    int call = ask(&upstream), fds[] = {server.fd, call};
    say(take_request(&upstream), 1);
    hear(call);
    ask(&server);
    ask(&server);
    pid_t loop = ACTOR(FD(server.fd) | FD(call), take_request(&server), take_request(&server),
                       await_any(fds, COUNT_OF(fds)));
    struct watch *watch = watch_of(loop);
    const struct snapshot *seen = once_in(watch, WAIT_POLL);
    while (!seen->threads->wait.hears_clients || seen->clients->unanswered < 2)
        seen = once_in(watch, WAIT_POLL);
    cr_assert_eq(seen->clients->set_aside, 2);
    cr_assert(seen->links && seen->links->is_quiet && seen->links->fd == call);
}

static void answer_once(const struct server *server, int report)
{
    int fd = take_request(server);
    for (say(fd, 200);; say(report, 1))
        await_any(&fd, 1), hear(fd);
}

Test(clients, a_few_bytes_after_an_answer_are_no_request_but_more_are)
{
    struct server server = listen_at(any_port, 8);
    int heard[2], client = ask(&server);
    cr_assert_eq(pipe(heard), 0);
    struct watch *watch =
        watch_of(ACTOR(FD(server.fd) | FD(heard[1]), answer_once(&server, heard[1])));
    hear(client);
    say(client, 13);
    hear(heard[0]);
    const struct waiting_clients *clients = once_in(watch, WAIT_POLL)->clients;
    cr_assert(clients->unanswered == 0 && clients->unsure == 1);
    say(client, 100);
    hear(heard[0]);
    clients = once_in(watch, WAIT_POLL)->clients;
    cr_assert(clients->unanswered == 1 && clients->unsure == 0);
}

static void *await_file_io(void *unused)
{
    aio_context_t context = 0;
    must(syscall(SYS_io_setup, 1, &context) == 0, "io_setup");
    syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, NULL);
    return unused;
}

Test(clients, a_thread_that_awaits_file_io_does_not_hear_them)
{
    struct server server = unix_server();
    ask(&server);
    struct watch *watch =
        watch_of(ACTOR(FD(server.fd), take_request(&server),
                       pthread_create(&(pthread_t){0}, NULL, await_file_io, NULL)));
    const struct snapshot *seen;
    do
        seen = look_again(watch);
    while (seen->thread_count < 2 || seen->threads[1].wait.kind != WAIT_POLL);
    seen = look_again(watch);
    cr_assert(!seen->threads[1].wait.hears_clients && seen->clients->unanswered == 1);
}
