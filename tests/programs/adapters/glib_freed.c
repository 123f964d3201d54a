/* A pool is freed with tasks still queued. The next, with the same function, then starves. */
#include <glib.h>
#include <semaphore.h>
#include <unistd.h>

enum { LEFT_OVER = 8, QUEUED = 2 };

static sem_t may_finish, finished;

static void run_task(void *is_slow, void *unused)
{
    (void)unused;
    if (is_slow == &finished)
        sleep(1000); /* holds the worker */
    sem_wait(&may_finish);
    sem_post(&finished);
}

int main(void)
{
    sem_init(&may_finish, 0, 0);
    sem_init(&finished, 0, 0);
    GThreadPool *freed = g_thread_pool_new(run_task, NULL, 1, TRUE, NULL);
    for (int i = 0; i < LEFT_OVER; i++)
        g_thread_pool_push(freed, &may_finish, NULL);
    g_thread_pool_free(freed, FALSE, FALSE);

    GThreadPool *next = g_thread_pool_new(run_task, NULL, 1, TRUE, NULL);
    for (int i = 0; i < LEFT_OVER; i++) {
        sem_post(&may_finish);
        sem_wait(&finished);
    }
    for (int i = 0; i <= QUEUED; i++)
        g_thread_pool_push(next, &finished, NULL);
    pause();
    return 0;
}
