/* apr_thread_pool, three workers. poll: each batch queues its checksum to the same pool and
 * polls for it with usleep. chain: each batch queues its checksum and returns, so the pool
 * works through a long queue of short sleeps. */
#include "scenario.h"
#include <apr_general.h>
#include <apr_thread_pool.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum { WORKERS = 3, BATCHES = 500 };

static apr_thread_pool_t *pool;
static pthread_barrier_t all_started;
static atomic_int summed[BATCHES];
static sem_t finished;

static void submit(apr_thread_start_t task, atomic_int *flag)
{
    CHECK(apr_thread_pool_push(pool, task, flag, APR_THREAD_TASK_PRIORITY_NORMAL, NULL) ==
          APR_SUCCESS);
}

static void *APR_THREAD_FUNC checksum_batch(apr_thread_t *self, void *flag)
{
    io_ms(10);
    atomic_store((atomic_int *)flag, 1);
    sem_post(&finished);
    return NULL;
}

static NOINLINE void poll_batch_checksum(atomic_int *flag)
{
    while (!atomic_load(flag))
        usleep(5000);
}

static void *APR_THREAD_FUNC write_batch(apr_thread_t *self, void *flag)
{
    io_ms(10);
    if (mode_is("poll"))
        pthread_barrier_wait(&all_started);
    submit(checksum_batch, flag);
    if (mode_is("poll"))
        poll_batch_checksum(flag);
    return NULL;
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "poll|chain");
    pthread_barrier_init(&all_started, NULL, WORKERS);
    sem_init(&finished, 0, 0);
    apr_pool_t *memory;
    CHECK(apr_initialize() == APR_SUCCESS && apr_pool_create(&memory, NULL) == APR_SUCCESS);
    CHECK(apr_thread_pool_create(&pool, WORKERS, WORKERS, memory) == APR_SUCCESS);

    int count = mode_is("poll") ? WORKERS : BATCHES;
    for (int i = 0; i < count; i++)
        submit(write_batch, &summed[i]);
    for (int i = 0; i < count; i++)
        sem_wait(&finished);
    apr_thread_pool_destroy(pool);
    apr_terminate();
    return 0;
}
