/* gtask     slow GTasks that arrive faster than their pool grows
 * reused    a pool whose threads were started for another, and whose tasks sleep with more queued
 * full      tasks sleep, with none queued */
#include "fixture.h"

#include <gio/gio.h>

enum { WORKERS = 2, BACKLOG = 5, GTASKS = 300 };

static OWN_FRAME void fetch_slowly(gpointer task, gpointer unused)
{
    (void)task, (void)unused;
    sleep(SLOW_S); /* holds the worker */
}

static void run_gtask(GTask *task, gpointer source, gpointer data, GCancellable *cancellable)
{
    (void)source, (void)cancellable;
    fetch_slowly(task, data);
}

static void pause_briefly(gpointer task, gpointer unused)
{
    (void)task, (void)unused;
    g_usleep(G_USEC_PER_SEC / 100);
}

static GThreadPool *start_pool(GFunc function, int tasks)
{
    GThreadPool *pool = g_thread_pool_new(function, NULL, WORKERS, FALSE, NULL);
    for (int i = 1; i <= tasks; i++)
        g_thread_pool_push(pool, GINT_TO_POINTER(i), NULL);
    return pool;
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    for (int i = 0; i < GTASKS && mode_is("gtask"); i++)
        g_task_run_in_thread(g_task_new(NULL, NULL, NULL, NULL), run_gtask);
    if (mode_is("reused")) {
        start_pool(pause_briefly, WORKERS);
        while (g_thread_pool_get_num_unused_threads() == 0)
            pause_briefly(NULL, NULL);
    }
    if (!mode_is("gtask"))
        start_pool(fetch_slowly, WORKERS + (mode_is("reused") ? BACKLOG : 0));
    serve_forever();
}
