/* Processes that fork, exec, wait, and are waited for. */
#include "host.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { SERVERS = 4, FORKS = 50 };

static void *keep_making_threads(void *stop)
{
    while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED))
        use_threads();
    return NULL;
}

static void use_threads_and_vanish(void)
{
    use_threads();
    _exit(0);
}

/* It makes no thread. With a further argument, it stays until stdin ends. */
CASE(accept_alone)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    NOTE(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family));
    NOTE(listen(listener, 1));
    NOTE(getsockname(listener, (struct sockaddr *)&address, &length));
    NOTE(connect(client, (struct sockaddr *)&address, length));
    errno = EDOM;
    NOTE(accept(listener, NULL, NULL) >= 0 && errno == EDOM);
    NOTE(dup(listener));
    NOTE(wait(NULL));
    (void)fflush(stdout);
    while (arguments[2] && getchar() != EOF) {
    }
}

CASE(fork)
{
    bool stop = false;
    pthread_t bystander = start_thread(keep_making_threads, &stop);
    for (int i = 0; i < FORKS; i++)
        in_child(use_threads_and_vanish);
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    pthread_join(bystander, NULL);
    in_child(finale);
}

static void *fork_and_end_as_thread(void *unused)
{
    pid_t child = fork();
    int status = -1;
    if (child == 0)
        finale();
    else if (waitpid(child, &status, 0) == child)
        NOTE(status);
    return unused;
}

CASE(fork_in_thread)
{
    pthread_join(start_thread(fork_and_end_as_thread, NULL), NULL);
}

static pthread_t revived;
static pthread_barrier_t fork_is_over;

static void *outlast_fork(void *unused)
{
    pthread_barrier_wait(&fork_is_over);
    return unused;
}

static void revive_thread(void)
{
    pthread_barrier_init(&fork_is_over, NULL, 2);
    revived = start_thread(outlast_fork, NULL);
}

/* As a library's constructor may, before that of libpoolwatch.so has run. */
static void register_fork_handler(int argc, char **argv)
{
    if (argc && is_case(argv, "fork_handler_makes_thread"))
        pthread_atfork(NULL, NULL, revive_thread);
}
__attribute__((used, section(".preinit_array"))) static void *early = register_fork_handler;

static void join_revived(void)
{
    pthread_barrier_wait(&fork_is_over);
    pthread_join(revived, NULL);
    finale();
}

CASE(fork_handler_makes_thread)
{
    use_threads();
    in_child(join_revived);
}

static void confine_and_leave(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_DUMPABLE, 1);
    _exit(write(STDOUT_FILENO, "child\n", 6) != 6);
}

CASE(vfork)
{
    for (volatile int round = 0; round < 2; round++) {
        pid_t child = vfork(); // NOLINT
        if (child == 0)
            confine_and_leave(); // NOLINT
        int status = -1;
        waitpid(child, &status, 0);
        NOTE(status);
        use_threads();
    }
    finale();
}

CASE(exec)
{
    use_threads();
    become_case("plain");
}

CASE(spawn)
{
    use_threads();
    pid_t child;
    int status = -1;
    arguments[1] = "plain";
    if (posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) == 0)
        waitpid(child, &status, 0);
    NOTE(status);
}

CASE(daemon)
{
    use_threads();
    NOTE(daemon(false, true));
    closefrom(STDERR_FILENO + 1);
    finale();
}

CASE(close_everything)
{
    int output = fcntl(STDOUT_FILENO, F_DUPFD, 100);
    for (int fd = 0; fd < output; fd++)
        close(fd);
    use_threads();
    int first = open("/dev/null", O_RDONLY), second = dup(output);
    NOTE(first);
    NOTE(second);
    closefrom(STDERR_FILENO);
    finale();
}

CASE(prefork)
{
    for (int i = 0; i < SERVERS; i++)
        if (fork() == 0) {
            finale();
            exit(0);
        }
    int children = 0;
    while (wait(NULL) > 0)
        children++;
    NOTE(children);
}

static volatile sig_atomic_t child_signals;

static void count_signal(int number)
{
    (void)number;
    child_signals++;
}

static void expect_no_child(void)
{
    int ends[2];
    char byte;
    NOTE(pipe2(ends, O_NONBLOCK));
    signal(SIGCHLD, count_signal);
    use_threads();
    close(ends[1]);
    NOTE(read(ends[0], &byte, 1)); /* end-of-file, unless another process has a copy */
    NOTE(wait(NULL));
    NOTE(child_signals);
    finale();
}

CASE(wait)
{
    expect_no_child();
    NOTE(waitpid(-1, NULL, __WALL));
}

CASE(subreaper)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    expect_no_child();
}

static void be_init(void)
{
    NEED(mount("proc", "/proc", "proc", 0, NULL) == 0);
    become_case("as_init");
}

CASE(as_init)
{
    NOTE(getpid());
    expect_no_child();
}

CASE(init)
{
    enter_namespaces(CLONE_NEWPID);
    in_child(be_init);
}

static void note_pid(void)
{
    NOTE(getpid());
}

CASE(unshare_pids)
{
    enter_namespaces(CLONE_NEWPID);
    prctl(PR_SET_DUMPABLE, 0);
    in_child(note_pid);
}

CASE(unshare_user)
{
    use_threads();
    /* A joined thread is gone a moment later. */
    while (unshare(CLONE_NEWUSER) != 0)
        NEED(errno == EINVAL);
    finale();
}

static void *outlive_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    finale();
    puts("done");
    return NULL;
}

CASE(main_exits)
{
    start_thread(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

CASE(sigwait)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    use_threads();
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    kill(0, SIGTERM);
    NOTE(sigwaitinfo(&awaited, NULL));
    finale();
}
