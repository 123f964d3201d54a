/* The queue, the workers, and the gate thread that adds more of them. */
#include "future.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

enum { GATE_TICK_MS = 100, TICKS_BEFORE_INJECTION = 5, NAME_SIZE = 16 };

struct refpool {
    char name[NAME_SIZE];
    int min_workers, max_workers;
    pthread_t gate; /* if the pool can grow */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work, drained, stop;
    struct future *queue;
    unsigned long finished;
    bool stopping;
    int busy, worker_count;
    pthread_t workers[];
};

static void *work(void *argument)
{
    struct refpool *pool = argument;
    name_thread(pool->name, "");
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct future *task = pool->queue;
        if (!task) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        DL_DELETE(pool->queue, task);
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);

        refpool_execute(pool, task);
        future_release(task);

        pthread_mutex_lock(&pool->lock);
        pool->finished++;
        if (--pool->busy == 0 && !pool->queue)
            pthread_cond_signal(&pool->drained);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void add_worker(struct refpool *pool)
{
    pool->workers[pool->worker_count++] = start_thread(work, pool);
}

static void *inject_workers(void *argument)
{
    struct refpool *pool = argument;
    name_thread(pool->name, "-gate");
    pthread_mutex_lock(&pool->lock);
    for (int stuck_ticks = 0; !pool->stopping && pool->worker_count < pool->max_workers;) {
        unsigned long finished = pool->finished;
        struct timespec tick = time_after(GATE_TICK_MS);
        wait_until(&pool->stop, &pool->lock, &tick);
        bool stuck = pool->queue && pool->busy == pool->worker_count && pool->finished == finished;
        stuck_ticks = stuck ? stuck_ticks + 1 : 0;
        if (stuck_ticks == TICKS_BEFORE_INJECTION) {
            add_worker(pool);
            stuck_ticks = 0;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool can_grow(const struct refpool *pool)
{
    return pool->min_workers < pool->max_workers;
}

static struct refpool *create(const char *name, int min_workers, int max_workers)
{
    struct refpool *pool = allocate(sizeof *pool + max_workers * sizeof *pool->workers);
    *pool = (struct refpool){.min_workers = min_workers,
                             .max_workers = max_workers,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .work = PTHREAD_COND_INITIALIZER,
                             .drained = PTHREAD_COND_INITIALIZER,
                             .stop = PTHREAD_COND_INITIALIZER};
    snprintf(pool->name, sizeof pool->name, "%s", name);
    while (pool->worker_count < min_workers)
        add_worker(pool);
    if (can_grow(pool))
        pool->gate = start_thread(inject_workers, pool);
    return pool;
}

struct refpool *refpool_create(const char *name, int min_workers, int max_workers)
{
    max_workers = MAX(max_workers, 1);
    return create(name, MIN(min_workers, max_workers), max_workers);
}

struct refpool *refpool_create_context(const char *name)
{
    return create(name, 1, 1);
}

void refpool_destroy(struct refpool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->queue || pool->busy > 0)
        pthread_cond_wait(&pool->drained, &pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    pthread_cond_signal(&pool->stop);
    pthread_mutex_unlock(&pool->lock);

    if (can_grow(pool))
        pthread_join(pool->gate, NULL);
    for (int i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    free(pool);
}

int refpool_available(struct refpool *pool)
{
    pthread_mutex_lock(&pool->lock);
    int available = pool->max_workers - pool->busy;
    pthread_mutex_unlock(&pool->lock);
    return available;
}

void refpool_schedule(struct refpool *pool, struct future *task)
{
    future_retain(task);
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->queue, task);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}
