/* hazards_glib nested|other_pool|lock */
#include "rounds.h"

#include <glib.h>
#include <semaphore.h>
#include <stdio.h>

static GThreadPool *pool, *children;
static sem_t child_done, finished;
static GMutex lock;

static void run_task(void *function, void *unused)
{
    (void)unused;
    ((void (*)(void))function)();
}

static void child(void)
{
    g_usleep(STEP_US);
    sem_post(&child_done);
}

static OWN_FRAME void await_child(void)
{
    g_thread_pool_push(children, child, NULL);
    sem_wait(&child_done); /* waits for its child */
    sem_post(&finished);
}

static void hold_lock(void)
{
    g_mutex_lock(&lock);
    g_usleep(2UL * STEP_US);
    g_mutex_unlock(&lock);
}

static void forget_then_lock(void)
{
    g_thread_pool_push(pool, hold_lock, NULL);
    g_usleep(STEP_US);
    hold_lock();
    sem_post(&finished);
}

int main(int argc, char **argv)
{
    const char *load = argc == 2 ? argv[1] : "";
    sem_init(&child_done, 0, 0);
    sem_init(&finished, 0, 0);
    children = pool = g_thread_pool_new(run_task, NULL, WORKERS, TRUE, NULL);
    if (g_str_equal(load, "other_pool"))
        children = g_thread_pool_new(run_task, NULL, WORKERS, TRUE, NULL);
    for (; next_round(g_str_equal(load, "nested")); sem_wait(&finished))
        g_thread_pool_push(pool, g_str_equal(load, "lock") ? forget_then_lock : await_child, NULL);
    puts("done");
    return 0;
}
