#include "refpool.h"
#include "tasks.h"

static struct refpool *pool;

static struct future *task(void *unused)
{
    run_task();
    return unused;
}

void start_pool(void)
{
    pool = refpool_create("bench", WORKERS, WORKERS);
}

void run_batch(void)
{
    for (int i = 0; i < BATCH; i++)
        refpool_release(refpool_submit(pool, task, NULL));
    await_batch();
}
