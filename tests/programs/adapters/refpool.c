#include "refpool.h"

#include <stdio.h>

enum { WORKERS = 3 };

static struct refpool *pool;

static struct future *do_nothing(void *unused)
{
    return unused;
}

/* The loader's lock is held while the first worker runs its first task. */
__attribute__((constructor)) static void await_first_task(void)
{
    pool = refpool_create("early", WORKERS, WORKERS);
    printf("size %d\n", refpool_available(pool));
    struct future *task = refpool_submit(pool, do_nothing, NULL);
    refpool_wait(task);
    refpool_release(task);
}

void run(void)
{
    refpool_destroy(pool);
}
