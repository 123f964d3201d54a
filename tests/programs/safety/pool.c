/* A described pool, so that its deadlock is proven at once. */
#include "host.h"

#include <poolwatch.h>
#include <semaphore.h>
#include <string.h>
#include <utlist.h>

enum { MOST_WORKERS = 2, TASKS = 8, NAP_US = 5000 };

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct task *queue;
    bool closing;
    int size;
    pthread_t workers[MOST_WORKERS];
};

struct task {
    void (*run)(void);
    sem_t done;
    struct task *next;
};

static struct task *take(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (!pool->queue && !pool->closing)
        pthread_cond_wait(&pool->work, &pool->lock);
    struct task *task = pool->queue;
    if (task)
        pool->queue = task->next;
    pthread_mutex_unlock(&pool->lock);
    return task;
}

void (*task_runner)(void (*task)(void));
static __thread struct pool *own_pool;

static void *work(void *pool)
{
    own_pool = pool;
    for (struct task *task; (task = take(pool)); sem_post(&task->done)) {
        poolwatch_task_started(pool, task);
        if (task_runner)
            task_runner(task->run);
        else
            task->run();
        poolwatch_task_finished(task);
    }
    return NULL;
}

static void submit(struct pool *pool, struct task *task, void (*run)(void))
{
    task->run = run;
    sem_init(&task->done, 0, 0);
    poolwatch_task_queued(pool, task);
    pthread_mutex_lock(&pool->lock);
    LL_APPEND(pool->queue, task);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

static void await(struct task *task)
{
    poolwatch_await(task);
    while (sem_wait(&task->done) != 0) {
    }
    poolwatch_await_end(true);
}

static void open_pool(struct pool *pool, int size)
{
    *pool = (struct pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .size = size};
    for (int i = 0; i < size; i++)
        pool->workers[i] = start_thread(work, pool);
    poolwatch_pool_created(pool, "pages", size);
}

static void close_pool(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->size; i++)
        pthread_join(pool->workers[i], NULL);
    poolwatch_pool_destroyed(pool);
}

static void render_tile(void) {}

static void render_page(void)
{
    struct task tile;
    submit(own_pool, &tile, render_tile);
    await(&tile);
}

static void nap(void)
{
    usleep(NAP_US);
}

static void run_tasks(int workers, int count, void (*run)(void))
{
    struct pool pool;
    struct task tasks[TASKS];
    open_pool(&pool, workers);
    for (int i = 0; i < count; i++)
        submit(&pool, &tasks[i], run);
    for (int i = 0; i < count; i++)
        await(&tasks[i]);
    close_pool(&pool);
}

void use_threads(void)
{
    run_tasks(MOST_WORKERS, TASKS, render_tile);
}

void risk_deadlock(void)
{
    run_tasks(MOST_WORKERS, 1, render_page);
}

void finale(void)
{
    if (arguments[2] && strcmp(arguments[2], "hang") == 0)
        run_tasks(1, 1, render_page);
    use_threads();
}

static void *keep_submitting(void *pool)
{
    struct task tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        submit(pool, &tasks[i], nap);
    for (;;)
        for (int i = 0; i < TASKS; i++) {
            await(&tasks[i]);
            submit(pool, &tasks[i], nap);
        }
    return NULL;
}

void stay_busy(void)
{
    static struct pool pool;
    open_pool(&pool, MOST_WORKERS);
    start_thread(keep_submitting, &pool);
    printf("ready %d\n", getpid());
    while (getchar() != EOF) {
    }
}
