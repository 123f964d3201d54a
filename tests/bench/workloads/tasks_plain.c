#include "plain_pool.h"
#include "tasks.h"

#include <stddef.h>

static struct plain_pool *pool;

static void task(void *unused)
{
    (void)unused;
    run_task();
}

void start_pool(void)
{
    pool = plain_pool_start(WORKERS);
}

void run_batch(void)
{
    for (int i = 0; i < BATCH; i++)
        plain_pool_submit(pool, task, NULL);
    await_batch();
}
