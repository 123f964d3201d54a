#include "tasks.h"

#include <glib.h>

static GThreadPool *pool;

static void task(gpointer data, gpointer user_data)
{
    (void)data, (void)user_data;
    run_task();
}

void start_pool(void)
{
    pool = g_thread_pool_new(task, NULL, WORKERS, TRUE, NULL);
}

void run_batch(void)
{
    for (int i = 1; i <= BATCH; i++)
        g_thread_pool_push(pool, GINT_TO_POINTER(i), NULL);
    await_batch();
}
