/* service MODE [WORKERS]: says "ready" once it is in that state, and stays there.
 *
 *   idle      a pool with nothing to do
 *   hung      a pool whose workers all wait in a job, with more jobs queued
 *   deaf      an event loop on port 8080 that waits in a handler, with requests unread
 *   spinning  the same, but the handler computes, at the lowest priority */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { PORT = 8080, CLIENTS = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_there;
static int jobs, backend[2];
static volatile int spins;

__attribute__((noinline)) static void handle_job(void)
{
    while (spins)
        continue;
    if (read(backend[0], (char[1]){0}, 1) < 0)
        abort();
}

static void *work(void *unused)
{
    pthread_barrier_wait(&all_there);
    for (;;) {
        pthread_mutex_lock(&lock);
        while (!jobs)
            pthread_cond_wait(&posted, &lock);
        jobs--;
        pthread_mutex_unlock(&lock);
        handle_job();
    }
    return unused;
}

static void serve(void)
{
    struct sockaddr_in address = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, CLIENTS) ||
        epoll_ctl(set, EPOLL_CTL_ADD, listener, &event))
        abort();
    if (fork() == 0) {
        close(listener);
        close(set);
        for (int i = 0; i < CLIENTS; i++) {
            int client = socket(AF_INET, SOCK_STREAM, 0);
            if (connect(client, (void *)&address, sizeof address) || write(client, "?", 1) < 0)
                abort();
        }
        dprintf(STDOUT_FILENO, "ready\n");
        pause();
    }
    while (epoll_wait(set, &event, 1, -1) > 0 && accept(listener, NULL, NULL) >= 0)
        handle_job();
}

int main(int argc, char **argv)
{
    if (argc < 2 || pipe(backend))
        return 1;
    spins = strcmp(argv[1], "spinning") == 0 && nice(19) != 0;
    if (spins || strcmp(argv[1], "deaf") == 0)
        serve();
    int workers = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 4;
    jobs = strcmp(argv[1], "hung") == 0 ? 3 * workers : 0;
    pthread_barrier_init(&all_there, NULL, workers + 1);
    for (int i = 0; i < workers; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pthread_barrier_wait(&all_there);
    dprintf(STDOUT_FILENO, "ready\n");
    return pause();
}
