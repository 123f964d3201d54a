#include "safety_support.h"

#include "base/scoped.h"
#include "record/protocol.h"

enum { STATUS_UNAVAILABLE = 77 };

struct process *assert_alike(const char *const *argv)
{
    struct process *plain = RUN(.argv = argv, .input = "");
    if (plain->status == STATUS_UNAVAILABLE)
        cr_skip_test("%s", strstr(process_stdout(plain), "needs "));
    assert_status(plain, 0);
    assert_contains(process_stdout(plain), "done\n");

    struct process *watched = RUN(.via = VIA_PRELOAD, .argv = argv, .input = "");
    assert_status(watched, 0);
    cr_assert_str_eq(process_stdout(watched), process_stdout(plain), "without: %s\nwith: %s",
                     process_describe(plain), process_describe(watched));
    return watched;
}

void assert_unnoticed(const char *const *argv)
{
    struct process *watched = assert_alike(argv);
    cr_assert_str_empty(process_stderr(watched), "%s", process_describe(watched));
    assert_no_finding(watched);
}

struct process *assert_watched(const char *name)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = HOST(name, "hang"));
    assert_culprit(await_finding(host, "deadlock"), "render_page");
    return host;
}

const char *watcher_name(pid_t root)
{
    const char *name = strstr(read_file("/proc/net/unix", NULL), textf("@poolwatch.%d.", root));
    cr_assert_not_null(name, "process %d has no watcher", root);
    return textf("%.*s", (int)strcspn(name + 1, "\n"), name + 1);
}

int connect_to(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = watcher_address(&address, name);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    cr_assert_eq(connect(connection, (struct sockaddr *)&address, length), 0);
    return connection;
}

static bool has_taken_over(pid_t root, pid_t *pid)
{
    SCOPED_FD int connection = connect_to(watcher_name(root));
    struct ucred peer;
    cr_assert_eq(getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}),
                 0);
    /* It hangs up on a stranger, once it runs. */
    shutdown(connection, SHUT_WR);
    cr_assert_eq(read(connection, &(char){0}, 1), 0);
    *pid = peer.pid;
    return strcmp(read_file(textf("/proc/%d/comm", peer.pid), NULL), "poolwatch\n") == 0;
}

pid_t watcher_pid(pid_t root)
{
    pid_t pid;
    cr_assert(has_taken_over(root, &pid) || has_taken_over(root, &pid));
    return pid;
}
