/* Threads that are none of the pool's. */
#include "host.h"

#include <linux/io_uring.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { LONG_S = 3600, SIGNAL_PAUSE_US = 300 };

enum call { EPOLL, RECEIVE, SEND, ACCEPT, SLEEP, POLL, SELECT, FUTEX, SIGNAL, CHILD, CALLS };

static int patient_socket(void)
{
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = LONG_S},
               sizeof(struct timeval));
    return ends[0];
}

static int listener(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    assert(bind(fd, &unnamed, sizeof unnamed.sa_family) == 0 && listen(fd, 1) == 0);
    return fd;
}

static long make_call(enum call call)
{
    static char bytes[4 << 20];
    struct timespec interval = {.tv_sec = LONG_S};
    sigset_t none;
    sigemptyset(&none);
    switch (call) {
    case EPOLL:
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    case RECEIVE:
        return recv(patient_socket(), bytes, 1, 0);
    case SEND:
        return send(patient_socket(), bytes, sizeof bytes, 0);
    case ACCEPT:
        return accept(listener(), NULL, NULL);
    case SLEEP:
        return nanosleep(&interval, NULL);
    case POLL:
        return poll(&(struct pollfd){.fd = patient_socket(), .events = POLLIN}, 1, LONG_S * 1000);
    case SELECT:
        return pselect(0, NULL, NULL, NULL, &interval, NULL);
    case FUTEX:
        return syscall(SYS_futex, &(int){0}, 0, 0, &interval);
    case SIGNAL:
        return sigtimedwait(&none, NULL, &interval);
    default:
        return wait(NULL);
    }
}

/* None of the calls ends by itself. */
static void *stand_by(void *call)
{
    long result = make_call((enum call)(long)call);
    printf("disturbed: call %ld gave %ld\n", (long)call, result);
    _exit(1);
}

static int gate[2] = {-1, -1};

/* Not sooner: pthread_create() blocks signals for a moment, which queues even ignored ones. */
void release_signals(void)
{
    close(gate[1]);
}

/* They get a stream of signals that they ignore, and die if a call of theirs is restarted. */
void start_bystanders(void)
{
    pid_t host = getpid();
    assert(pipe(gate) == 0);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(gate[1]);
        assert(read(gate[0], &(char){0}, 1) == 0);
        while (kill(host, SIGWINCH) == 0 && kill(host, SIGCHLD) == 0)
            usleep(SIGNAL_PAUSE_US);
        _exit(0);
    }
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(restart_syscall), 0);
    assert(seccomp_load(filter) == 0);
    for (long call = 0; call < CALLS; call++)
        pthread_create(&(pthread_t){0}, NULL, stand_by, (void *)call);
}

/* The kernel starts a thread in this process to poll the ring. */
void start_ring_worker(void)
{
    struct io_uring_params ring = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1};
    if (syscall(SYS_io_uring_setup, 1, &ring) < 0)
        puts("no io_uring");
}
