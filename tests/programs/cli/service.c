/* service MODE [WORKERS]: says "ready" once it is in that state, and stays there.
 *
 *   idle      a pool with nothing to do
 *   hung      a pool whose workers all wait in a job, with more jobs queued
 *   deaf      an event loop on port 8080 that waits in a handler, with requests unread
 *   spinning  the same, but the handler computes, at the lowest priority
 *   forking   the same port, with a process for each client, which all wait in the handler */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { PORT = 8080, CLIENTS = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_there;
static int jobs;
static volatile int spins;

__attribute__((noinline)) static void handle_job(void)
{
    while (spins)
        continue;
    if (sleep(3600) != 0)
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

static void fork_for_each_client(int listener)
{
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
        if (fork() == 0 && close(listener) == 0 && read(client, (char[1]){0}, 1) == 1)
            handle_job();
}

static void serve(bool forks)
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
    if (forks && close(set) == 0)
        fork_for_each_client(listener);
    while (epoll_wait(set, &event, 1, -1) > 0 && accept(listener, NULL, NULL) >= 0)
        handle_job();
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 1;
    spins = strcmp(argv[1], "spinning") == 0 && nice(19) != 0;
    bool forks = strcmp(argv[1], "forking") == 0;
    if (spins || forks || strcmp(argv[1], "deaf") == 0)
        serve(forks);
    int workers = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 4;
    jobs = strcmp(argv[1], "hung") == 0 ? 3 * workers : 0;
    pthread_barrier_init(&all_there, NULL, workers + 1);
    for (int i = 0; i < workers; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pthread_barrier_wait(&all_there);
    dprintf(STDOUT_FILENO, "ready\n");
    return pause();
}
