#include <gio/gio.h>
#include <stdio.h>

enum { WORKERS = 3, TASKS = 6, MORE_POOLS_THAN_THUNKS = 300 };

static void print_task(gpointer data, gpointer user_data)
{
    printf("%s %d\n", (const char *)user_data, GPOINTER_TO_INT(data));
}

static gint downwards(gconstpointer a, gconstpointer b, gpointer unused)
{
    (void)unused;
    return GPOINTER_TO_INT(b) - GPOINTER_TO_INT(a);
}

static void run_in_order(void)
{
    GThreadPool *pool = g_thread_pool_new(print_task, "sorted", 0, FALSE, NULL);
    g_thread_pool_set_sort_function(pool, downwards, NULL);
    for (int i = 1; i <= TASKS; i++)
        g_thread_pool_push(pool, GINT_TO_POINTER(i), NULL);
    printf("moved %d\n", g_thread_pool_move_to_front(pool, GINT_TO_POINTER(2)));
    printf("unprocessed %u, for %s\n", g_thread_pool_unprocessed(pool), (char *)pool->user_data);
    g_thread_pool_set_max_threads(pool, 1, NULL);
    g_thread_pool_free(pool, FALSE, TRUE);
}

static void print_dropped(gpointer data)
{
    if (GPOINTER_TO_INT(data) == TASKS)
        puts("dropped");
}

static void drop_tasks(void)
{
    GThreadPool *pool = g_thread_pool_new_full(print_task, "never", print_dropped, 0, FALSE, NULL);
    g_thread_pool_push(pool, GINT_TO_POINTER(TASKS), NULL);
    g_thread_pool_free(pool, TRUE, TRUE);
}

static void add(gpointer data, gpointer sum)
{
    g_atomic_int_add((gint *)sum, GPOINTER_TO_INT(data));
}

static void use_many_pools(void)
{
    GThreadPool *pools[MORE_POOLS_THAN_THUNKS];
    gint sum = 0;
    for (int i = 0; i < MORE_POOLS_THAN_THUNKS; i++)
        pools[i] = g_thread_pool_new(add, &sum, 1, FALSE, NULL);
    for (int i = 0; i < MORE_POOLS_THAN_THUNKS; i++) {
        g_thread_pool_push(pools[i], GINT_TO_POINTER(i + 1), NULL);
        g_thread_pool_free(pools[i], FALSE, TRUE);
    }
    printf("sum %d\n", sum);
}

static void answer(GTask *task, gpointer source, gpointer data, GCancellable *cancellable)
{
    (void)source, (void)data, (void)cancellable;
    g_task_return_int(task, TASKS);
}

void run(void)
{
    run_in_order();
    drop_tasks();
    use_many_pools();
    GTask *task = g_task_new(NULL, NULL, NULL, NULL);
    g_task_run_in_thread_sync(task, answer);
    printf("answer %zd\n", g_task_propagate_int(task, NULL));

    GThreadPool *pool = g_thread_pool_new(add, NULL, WORKERS, TRUE, NULL);
    printf("size %u\n", g_thread_pool_get_num_threads(pool));
    g_thread_pool_set_max_threads(pool, WORKERS + 1, NULL);
    printf("resized %d\n", g_thread_pool_get_max_threads(pool));
}
