/* orders [WORD...]: a service whose pool deadlocks a second after it has started.
 *
 *   healthy   it never does
 *   busy      it never does, but its workers always have a queue of short tasks
 *   socket    it fails unless systemd has passed it a socket
 *   private   it is not dumpable
 *   drop      it first becomes nobody
 *   threads   it makes a thread before it forks
 *   fork      it becomes a daemon, and writes /run/orders/pid
 *
 * It tells systemd that it is ready and alive. */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { WORKERS = 3, MOST_TASKS = 4 * WORKERS, NOBODY = 65534, TICK_US = 500000 };

static struct task {
    void (*run)(void *);
    void *argument;
} tasks[MOST_TASKS];
static int taken, added;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;

static void submit(void (*run)(void *), void *argument)
{
    pthread_mutex_lock(&lock);
    tasks[added++ % MOST_TASKS] = (struct task){run, argument};
    pthread_cond_signal(&posted);
    pthread_mutex_unlock(&lock);
}

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (taken == added)
            pthread_cond_wait(&posted, &lock);
        struct task task = tasks[taken++ % MOST_TASKS];
        pthread_mutex_unlock(&lock);
        task.run(task.argument);
    }
    return unused;
}

static void find_price(void *found)
{
    sem_post(found);
}

static void take_order(void *all_busy)
{
    static _Thread_local sem_t found;
    sem_init(&found, 0, 0);
    pthread_barrier_wait(all_busy);
    submit(find_price, &found);
    sem_wait(&found);
}

static void pack(void *unused)
{
    usleep(TICK_US / 10);
    submit(pack, unused);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void notify(const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, getenv("NOTIFY_SOCKET") ?: "", sizeof address.sun_path - 1);
    if (!*address.sun_path)
        return;
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address, sizeof address);
    close(fd);
}

static bool has(char **words, const char *word)
{
    while (*++words && strcmp(*words, word) != 0)
        continue;
    return *words;
}

static bool become_daemon(void)
{
    pid_t child = fork();
    if (child <= 0)
        return child == 0 && setsid() > 0;
    FILE *file = fopen("/run/orders/pid", "we");
    exit(!file || fprintf(file, "%d\n", child) < 0);
}

static bool has_a_socket(void)
{
    enum { FIRST_SOCKET = 3 };
    int listens = 0;
    getsockopt(FIRST_SOCKET, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    const char *owner = getenv("LISTEN_PID");
    return owner && listens && strtol(owner, NULL, 10) == getpid();
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_t thread;
    if (has(argv, "socket") && !has_a_socket())
        return 1;
    if (has(argv, "drop") && (setgid(NOBODY) || setuid(NOBODY)))
        return 1;
    if (has(argv, "private"))
        prctl(PR_SET_DUMPABLE, 0);
    if (has(argv, "threads") && pthread_create(&thread, NULL, do_nothing, NULL) == 0)
        pthread_join(thread, NULL);
    if (has(argv, "fork") && !become_daemon())
        return 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&thread, NULL, work, NULL);
    notify("READY=1");
    sleep(1);

    pthread_barrier_t all_busy;
    pthread_barrier_init(&all_busy, NULL, WORKERS);
    bool is_busy = has(argv, "busy");
    for (int i = 0; i < (is_busy ? 2 * WORKERS : WORKERS) && !has(argv, "healthy"); i++)
        submit(is_busy ? pack : take_order, &all_busy);
    for (;; usleep(TICK_US))
        notify("WATCHDOG=1");
}
