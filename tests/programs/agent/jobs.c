/* jobs [busy]: a pool that gets a short job ten times a second, and has no client. From one SIGUSR1
 * to the next its jobs wait for a lock. With `busy`, another thread computes for 2% of the time. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, JOB_PERIOD_US = 100000, BURST_PERIOD_US = 50000, BURST_NS = 1000000 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static sem_t jobs;
static volatile int entries;

__attribute__((noinline)) static void write_entry(void)
{
    pthread_mutex_lock(&ledger);
    pthread_mutex_unlock(&ledger);
    entries++;
}

static void *work(void *unused)
{
    while (sem_wait(&jobs) == 0)
        write_entry();
    return unused;
}

static void *post(void *unused)
{
    while (usleep(JOB_PERIOD_US) == 0)
        sem_post(&jobs);
    return unused;
}

static long long own_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void *compute(void *unused)
{
    while (usleep(BURST_PERIOD_US) == 0)
        for (long long end = own_cpu_ns() + BURST_NS; own_cpu_ns() < end;)
            continue;
    return unused;
}

__attribute__((noinline)) static void audit(const sigset_t *orders)
{
    pthread_mutex_lock(&ledger);
    sigwait(orders, &(int){0});
    pthread_mutex_unlock(&ledger);
    entries = 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &orders, NULL);
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pthread_create(&(pthread_t){0}, NULL, post, NULL);
    if (argc > 1)
        pthread_create(&(pthread_t){0}, NULL, compute, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    while (sigwait(&orders, &(int){0}) == 0)
        audit(&orders);
}
