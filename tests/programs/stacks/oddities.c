/* A process in the unusual state that its argument names. */
#include <grp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define STAY() __asm__ volatile("" ::: "memory")

enum { NOBODY = 65534 };

FRAME static void *waits(void *unused)
{
    struct epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    puts("interrupted");
    exit(1);
    return unused;
}

FRAME static void *asks_the_time(void *unused)
{
    for (struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now) == 0;)
        STAY();
    return unused;
}

/* Cannot be stopped until there is input. */
FRAME static void *awaits_child(void *unused)
{
    char byte;
    if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(read(STDIN_FILENO, &byte, 1) != 1); // NOLINT(clang-analyzer-unix.Vfork)
    puts("resumed");
    return unused;
}

/* The child shares our memory until there is input, and is then another program. */
static void *spawns(void *unused)
{
    // NOLINTBEGIN(clang-analyzer-*)
    char byte;
    if (vfork() == 0) {
        dprintf(STDOUT_FILENO, "child %d\n", getpid());
        if (read(STDIN_FILENO, &byte, 1) == 1)
            execlp("sh", "sh", "-c", "echo spawned; read line", NULL);
        _exit(1);
    }
    // NOLINTEND(clang-analyzer-*)
    return waits(unused);
}

/* Two chains of calls that take turns on the same stack, and end in the same wait. */
#define CALLS(name, next)        \
    FRAME static void name(void) \
    {                            \
        next;                    \
        STAY();                  \
    }
CALLS(left_inner, usleep(1))
CALLS(left_outer, left_inner())
CALLS(right_inner, usleep(2))
CALLS(right_outer, right_inner())

FRAME static void *alternates(void *unused)
{
    for (;;) {
        left_outer();
        right_outer();
    }
    return unused;
}

static void *(*routine_for(const char *mode))(void *)
{
    if (strcmp(mode, "busy") == 0)
        return asks_the_time;
    if (strcmp(mode, "vfork") == 0)
        return awaits_child;
    if (strcmp(mode, "spawn") == 0)
        return spawns;
    return strcmp(mode, "restless") == 0 ? alternates : waits;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (strcmp(mode, "nobody") == 0 &&
        (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0))
        return 1;
    pthread_t thread;
    pthread_create(&thread, NULL, routine_for(mode), NULL);
    pthread_setname_np(thread, "worker");
    puts("ready");
    fflush(stdout);
    if (strcmp(mode, "headless") == 0)
        pthread_exit(NULL);
    if (strcmp(mode, "private") == 0 && getchar() != EOF) {
        prctl(PR_SET_DUMPABLE, 0);
        puts("private");
        fflush(stdout);
    }
    pthread_join(thread, NULL);
    return 0;
}
