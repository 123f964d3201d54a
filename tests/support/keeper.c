#include "support/keeper.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "record/protocol.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { OPEN_FOLDERS = 16 };

/* Held open by the test and its keepers. */
static int folder_lease = -1;

/* Survives the signals that end the test, and leaves only `input` and `output` open, as such. */
static void stand_apart(int input, int output)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

bool keep_folder(const char *folder)
{
    int lease[2];
    if (pipe2(lease, O_CLOEXEC) != 0)
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        stand_apart(lease[0], lease[0]);
        poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        _exit(nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
    }
    close(lease[0]);
    folder_lease = lease[1];
    return pid > 0;
}

static void kill_children(void)
{
    SCOPED_FILE FILE *children = fopen("/proc/thread-self/children", "re");
    SCOPED_FREE char *word = NULL;
    for (size_t size = 0; children && getdelim(&word, &size, ' ', children) > 0;)
        kill((pid_t)strtol(word, NULL, 10), SIGKILL);
}

static void tell_test(int number)
{
    send(STDIN_FILENO, &number, sizeof number, MSG_NOSIGNAL);
}

/* Returns whether any child is left. */
static bool reap(pid_t command, int flags)
{
    int status;
    pid_t pid;
    for (; (pid = waitpid(-1, &status, flags | __WALL)) > 0; flags = WNOHANG)
        if (pid == command)
            tell_test(status);
    return pid == 0;
}

/* A `poolwatch check` that is killed cannot remove its socket. */
static void remove_socket_of(pid_t command)
{
    char pattern[64];
    glob_t sockets;
    snprintf(pattern, sizeof pattern, WATCHER_FOLDER WATCHER_NAME_PREFIX "%d.*", command);
    if (glob(pattern, 0, NULL, &sockets) != 0)
        return;
    FOR_EACH(path, sockets.gl_pathv, sockets.gl_pathc)
        unlink(*path);
    globfree(&sockets);
}

static void keep(pid_t command)
{
    sigset_t deaths;
    sigemptyset(&deaths);
    sigaddset(&deaths, SIGCHLD);
    struct pollfd events[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                              {.fd = signalfd(-1, &deaths, SFD_NONBLOCK), .events = POLLIN}};
    struct signalfd_siginfo death;

    tell_test(command);
    while (reap(command, WNOHANG) && !events[0].revents) {
        poll(events, COUNT_OF(events), -1);
        while (read(events[1].fd, &death, sizeof death) > 0) {
        }
    }
    bool is_killed = events[0].revents;
    do
        kill_children();
    while (reap(command, 0));
    if (is_killed)
        remove_socket_of(command);
}

int keep_command(void (*command)(const void *argument), const void *argument)
{
    int link[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) != 0)
        return -1;
    SCOPED_FD int ours = link[0];
    SCOPED_FD int theirs = link[1];
    pid_t keeper = fork();
    if (keeper != 0)
        return keeper > 0 ? take_fd(&ours) : -1;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    stand_apart(theirs, folder_lease);
    pid_t pid = fork();
    if (pid == 0) {
        command(argument);
        _exit(127);
    }
    if (pid > 0)
        keep(pid);
    _exit(0);
}
