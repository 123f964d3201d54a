/* A healthy pool of three. Two workers are blocked, and the third has short tasks. As on a crowded
 * machine, it is nearly always idle and about to take one. */
#include "../native/fixture.h"

#include <pthread.h>
#include <stdbool.h>

enum { WORKERS = 3, TASKS = 150, LATENESS_US = 20000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_task = PTHREAD_COND_INITIALIZER;
static int queued, taken;

static OWN_FRAME void run_task(bool blocks)
{
    if (blocks)
        sleep(SLOW_S);
}

static void (*volatile task)(bool) = run_task;

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (taken == queued)
            pthread_cond_wait(&has_task, &lock);
        bool blocks = ++taken < WORKERS;
        pthread_mutex_unlock(&lock);
        task(blocks);
    }
    return unused;
}

int main(void)
{
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    for (int i = 0; i < TASKS; i++) {
        pthread_mutex_lock(&lock);
        queued++;
        pthread_mutex_unlock(&lock);
        usleep(LATENESS_US);
        pthread_cond_signal(&has_task);
        usleep(LATENESS_US / 100);
    }
}
