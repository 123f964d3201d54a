/* crowd WORKERS idle|hung: a pool whose workers have each taken a task, and are now all idle, or
 * all waiting for a task queued behind them. It stays so until stdin ends. */
#include "plain_pool.h"
#include "workload.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

static struct plain_pool *pool;
static pthread_barrier_t all_taken;
static sem_t settled;

static void render_tile(void *done)
{
    sem_post(done);
}

static void render_page(void *hang)
{
    pthread_barrier_wait(&all_taken);
    sem_post(&settled);
    if (hang) {
        sem_t done;
        sem_init(&done, 0, 0);
        plain_pool_submit(pool, render_tile, &done);
        sem_wait(&done);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    long workers = number(argv[1]);
    pthread_barrier_init(&all_taken, NULL, workers);
    sem_init(&settled, 0, 0);
    pool = plain_pool_start(workers);
    for (long i = 0; i < workers; i++)
        plain_pool_submit(pool, render_page, strcmp(argv[2], "hung") == 0 ? pool : NULL);
    for (long i = 0; i < workers; i++)
        sem_wait(&settled);
    announce("ready");
    while (await_driver()) {
    }
}
