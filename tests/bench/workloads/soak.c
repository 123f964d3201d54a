/* soak THREADS EPISODES STALL_MS: for each line on stdin, makes so many short threads, and starves
 * its pools so many times in all. */
#include "plain_pool.h"
#include "workload.h"

#include <semaphore.h>
#include <unistd.h>

enum { POOLS = 10, WORKERS = 2, THREADS_AT_ONCE = 10 };

static struct plain_pool *pools[POOLS];
static sem_t finished;
static long stall_ms;

static void hold_worker(void *unused)
{
    (void)unused;
    usleep(stall_ms * 1000);
    sem_post(&finished);
}

static void be_quick(void *done)
{
    sem_post(done);
}

static void starve_every_pool(void)
{
    for (int i = 0; i < POOLS; i++) {
        for (int worker = 0; worker < WORKERS; worker++)
            plain_pool_submit(pools[i], hold_worker, NULL);
        plain_pool_submit(pools[i], be_quick, &finished);
    }
    for (int i = 0; i < POOLS * (WORKERS + 1); i++)
        sem_wait(&finished);
}

static void make_threads(long count)
{
    for (; count > 0; count -= THREADS_AT_ONCE)
        plain_pool_finish(plain_pool_start(THREADS_AT_ONCE));
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    long rounds = number(argv[2]) / POOLS;
    stall_ms = number(argv[3]);
    sem_init(&finished, 0, 0);
    for (int i = 0; i < POOLS; i++)
        pools[i] = plain_pool_start(WORKERS);
    for (announce("ready"); await_driver(); announce("ready"))
        for (long round = 0; round < rounds; round++) {
            starve_every_pool();
            make_threads(number(argv[1]) / rounds);
        }
}
