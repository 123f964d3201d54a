/* own_pool [--fixed]
 *
 * A hand-written pool, described with poolwatch.h. Each page queues its thumbnail behind the other
 * pages and waits for it. */
#include "sample.h"

#include <poolwatch.h>
#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 4, PAGES = 8 };

struct task {
    void (*run)(void);
    bool done;
    struct task *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    struct task *first, **end;
    bool closing;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
          .end = &pool.first};

static bool fixed;

static void pool_submit(struct task *task)
{
    pthread_mutex_lock(&pool.lock);
    poolwatch_task_queued(&pool, task);
    *pool.end = task;
    pool.end = &task->next;
    pthread_cond_signal(&pool.has_work);
    pthread_mutex_unlock(&pool.lock);
}

static void pool_wait(struct task *task)
{
    poolwatch_await(task);
    pthread_mutex_lock(&pool.lock);
    while (!task->done)
        pthread_cond_wait(&pool.has_result, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    poolwatch_await_end(true);
}

/* NULL once the pool is closing. */
static struct task *pool_take(void)
{
    pthread_mutex_lock(&pool.lock);
    while (!pool.first && !pool.closing)
        pthread_cond_wait(&pool.has_work, &pool.lock);
    struct task *task = pool.first;
    if (task)
        pool.first = task->next;
    if (!pool.first)
        pool.end = &pool.first;
    pthread_mutex_unlock(&pool.lock);
    return task;
}

static void pool_announce(bool *news, pthread_cond_t *audience)
{
    pthread_mutex_lock(&pool.lock);
    *news = true;
    pthread_cond_broadcast(audience);
    pthread_mutex_unlock(&pool.lock);
}

static void *pool_work(void *unused)
{
    for (struct task *task; (task = pool_take());) {
        poolwatch_task_started(&pool, task);
        task->run();
        poolwatch_task_finished(task);
        pool_announce(&task->done, &pool.has_result);
    }
    return unused;
}

static void scale_thumbnail(void)
{
    puts("thumbnail scaled");
}

static void render_page(void)
{
    if (fixed) {
        scale_thumbnail();
        return;
    }
    struct task thumbnail = {.run = scale_thumbnail};
    pool_submit(&thumbnail);
    pool_wait(&thumbnail); /* holds the worker */
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    int size = poolwatch_pool_created(&pool, "render", WORKERS);

    static struct task pages[PAGES];
    for (int i = 0; i < PAGES; i++) {
        pages[i].run = render_page;
        pool_submit(&pages[i]);
    }
    pthread_t workers[WORKERS];
    for (int i = 0; i < size; i++)
        pthread_create(&workers[i], NULL, pool_work, NULL);
    for (int i = 0; i < PAGES; i++)
        pool_wait(&pages[i]);
    printf("%d pages done\n", PAGES);

    pool_announce(&pool.closing, &pool.has_work);
    for (int i = 0; i < size; i++)
        pthread_join(workers[i], NULL);
    poolwatch_pool_destroyed(&pool);
}
