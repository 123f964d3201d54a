/* hung_glib WORKERS: each worker of a GThreadPool waits for a task that it has queued to that pool.
 */
#include "workload.h"

#include <glib.h>
#include <pthread.h>
#include <unistd.h>

static GThreadPool *pool;
static pthread_barrier_t all_taken, all_queued;
static int is_page;

static void render(gpointer job, gpointer unused)
{
    (void)unused;
    if (job != &is_page) {
        g_async_queue_push(job, &is_page);
        return;
    }
    GAsyncQueue *result = g_async_queue_new();
    pthread_barrier_wait(&all_taken);
    g_thread_pool_push(pool, result, NULL);
    pthread_barrier_wait(&all_queued);
    g_async_queue_pop(result);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 2);
    int workers = (int)number(argv[1]);
    pthread_barrier_init(&all_taken, NULL, workers);
    pthread_barrier_init(&all_queued, NULL, workers + 1);
    pool = g_thread_pool_new(render, NULL, workers, TRUE, NULL);
    for (int i = 0; i < workers; i++)
        g_thread_pool_push(pool, &is_page, NULL);
    pthread_barrier_wait(&all_queued);
    announce("ready");
    return pause();
}
