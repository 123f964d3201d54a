/* hazards_glib nested|other_pool|lock|meeting */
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

static OWN_FRAME void await_others(GCond *all_here, const int *missing)
{
    while (*missing)
        g_cond_wait(all_here, &lock);
    STAY();
}

/* The wait unlocks, which wakes the next thread, and the last of them ends the wait. */
static void *meet(void *missing)
{
    static GCond all_here;
    g_mutex_lock(&lock);
    g_usleep(STEP_US);
    if (!--*(int *)missing)
        g_cond_broadcast(&all_here);
    await_others(&all_here, missing);
    g_mutex_unlock(&lock);
    return NULL;
}

static void hold_meeting(void)
{
    int missing = WORKERS;
    GThread *threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        threads[i] = g_thread_new("meets", meet, &missing);
    for (int i = 0; i < WORKERS; i++)
        g_thread_join(threads[i]);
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
    void (*task)(void) = g_str_equal(load, "lock")      ? forget_then_lock
                         : g_str_equal(load, "meeting") ? hold_meeting
                                                        : await_child;
    for (; next_round(g_str_equal(load, "nested")); sem_wait(&finished))
        g_thread_pool_push(pool, task, NULL);
    puts("done");
    return 0;
}
