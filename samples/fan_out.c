/* fan_out [--fixed] [--any] [--timeout]
 *
 * Each search fans out to two shards and waits for both, or with --any for the first. Once every
 * worker runs a search, no shard can be asked. With --any --timeout one of the things waited for is
 * a delay, which needs no worker: that is slow, but no deadlock. */
#include "sample.h"

#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 4, CHILDREN = 2, TIMEOUT_MS = 1000 };

static struct refpool *pool;
static pthread_barrier_t peak_load; /* makes the searches overlap on every run */
static bool fixed, any, timeout;

static struct future *ask_shard(void *unused)
{
    return unused;
}

static struct future *search(void *unused)
{
    pthread_barrier_wait(&peak_load);
    struct future *children[CHILDREN], *rest = unused;
    children[0] = refpool_submit(pool, ask_shard, NULL);
    children[1] = timeout ? refpool_delay(TIMEOUT_MS) : refpool_submit(pool, ask_shard, NULL);
    if (fixed)
        rest = any ? refpool_when_any(children, CHILDREN) : refpool_when_all(children, CHILDREN);
    else if (any)
        refpool_wait_any(children, CHILDREN); /* holds the worker for any */
    else
        refpool_wait_all(children, CHILDREN); /* holds the worker for all */
    release_all(children, CHILDREN);
    return rest;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    any = flag(argv, "--any");
    timeout = flag(argv, "--timeout");
    pthread_barrier_init(&peak_load, NULL, WORKERS);
    pool = refpool_create("search", WORKERS, WORKERS);
    struct future *searches[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        searches[i] = refpool_submit(pool, search, NULL);
    finish_all(searches, WORKERS);
    printf("%d searches done\n", WORKERS);
    refpool_destroy(pool);
}
