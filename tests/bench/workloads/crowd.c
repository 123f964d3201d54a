/* crowd WORKERS STATE [QUEUED [MEGABYTES]]: a pool whose workers have each taken a task. It stays
 * in its STATE until stdin ends:
 *
 *   idle   the workers wait for work
 *   quiet  they run 50 short tasks a second
 *   hung   each waits for a task that it has queued, behind QUEUED others
 *
 * The process has MEGABYTES of data resident besides. */
#include "plain_pool.h"
#include "workload.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { QUIET_PAUSE_US = 20000 };

static struct plain_pool *pool;
static pthread_barrier_t all_taken;
static sem_t settled;
static long tiles_counted;

static void render_tile(void *done)
{
    sem_post(done);
}

static void count_tile(void *unused)
{
    (void)unused;
    __atomic_fetch_add(&tiles_counted, 1, __ATOMIC_RELAXED);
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

static void *trickle(void *unused)
{
    while (usleep(QUIET_PAUSE_US) == 0)
        plain_pool_submit(pool, count_tile, NULL);
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    long workers = number(argv[1]), queued = argc > 3 ? number(argv[3]) : 0;
    if (argc > 4)
        REQUIRE(mmap(NULL, number(argv[4]) << 20, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
    pthread_barrier_init(&all_taken, NULL, workers + 1);
    sem_init(&settled, 0, 0);
    pool = plain_pool_start(workers);
    for (long i = 0; i < workers; i++)
        plain_pool_submit(pool, render_page, strcmp(argv[2], "hung") == 0 ? pool : NULL);
    for (long i = 0; i < queued; i++)
        plain_pool_submit(pool, count_tile, NULL);
    pthread_barrier_wait(&all_taken);
    for (long i = 0; i < workers; i++)
        sem_wait(&settled);
    if (strcmp(argv[2], "quiet") == 0)
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, trickle, NULL) == 0);
    announce("ready");
    while (await_driver()) {
    }
}
