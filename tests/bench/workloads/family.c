/* A parent of many healthy processes, which stays until stdin ends:
 *
 *   family short            starts 50 a second, each with two threads that live for 0.3 s
 *   family idle COUNT       has so many, each with a pool of idle workers
 *   family server COUNT     has so many without threads, which share a listener
 *   family threads COUNT    is itself a server, whose so many workers share 50 tasks a second */
#include "plain_pool.h"
#include "workload.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PAUSE_MS = 20, LIFE_US = 300000, IDLE_WORKERS = 4 };

static void *live_briefly(void *unused)
{
    usleep(LIFE_US);
    return unused;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static int open_listener(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    REQUIRE(bind(fd, &unnamed, sizeof unnamed.sa_family) == 0 && listen(fd, SOMAXCONN) == 0);
    return fd;
}

/* Without a listener, they have pools. */
static void fork_children(long count, int listener)
{
    while (count--) {
        if (fork() != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (listener < 0)
            plain_pool_start(IDLE_WORKERS);
        _exit(listener < 0 ? pause() : accept(listener, NULL, NULL));
    }
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        pthread_t threads[2];
        REQUIRE(pthread_create(&threads[0], NULL, live_briefly, NULL) == 0 &&
                pthread_create(&threads[1], NULL, live_briefly, NULL) == 0);
        return pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL);
    }
    bool is_idle = strcmp(argv[1], "idle") == 0, is_short = argc == 2;
    int listener = is_idle || is_short ? -1 : open_listener();
    struct plain_pool *pool = NULL;
    (void)signal(SIGCHLD, SIG_IGN);
    if (strcmp(argv[1], "threads") == 0)
        pool = plain_pool_start(number(argv[2]));
    else if (!is_short)
        fork_children(number(argv[2]), listener);
    announce("ready");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, PAUSE_MS) == 0) {
        if (pool)
            plain_pool_submit(pool, do_nothing, NULL);
        if (is_short)
            posix_spawn(&(pid_t){0}, argv[0], NULL, NULL, (char *[]){argv[0], NULL}, environ);
    }
}
