#include "plain_pool.h"

#include "workload.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

enum { STACK_SIZE = 128 * 1024 }; /* keeps a core of many threads small */

struct job {
    void (*run)(void *argument);
    void *argument;
    struct job *prev, *next;
};

struct plain_pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct job *jobs;
    bool finishing;
    long workers;
    pthread_t threads[];
};

static struct job *take_job(struct plain_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (!pool->jobs && !pool->finishing)
        pthread_cond_wait(&pool->work, &pool->lock);
    struct job *job = pool->jobs;
    if (job)
        DL_DELETE(pool->jobs, job);
    pthread_mutex_unlock(&pool->lock);
    return job;
}

static void *work(void *pool)
{
    for (struct job *job; (job = take_job(pool)); free(job))
        job->run(job->argument);
    return NULL;
}

struct plain_pool *plain_pool_start(long workers)
{
    struct plain_pool *pool = malloc(sizeof *pool + workers * sizeof *pool->threads);
    *pool = (struct plain_pool){
        .lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER, .workers = workers};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (long i = 0; i < workers; i++)
        REQUIRE(pthread_create(&pool->threads[i], &attributes, work, pool) == 0);
    return pool;
}

void plain_pool_submit(struct plain_pool *pool, void (*run)(void *argument), void *argument)
{
    struct job *job = malloc(sizeof *job);
    *job = (struct job){.run = run, .argument = argument};
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->jobs, job);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void plain_pool_finish(struct plain_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->finishing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (long i = 0; i < pool->workers; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
