/* pool MODE: a pool that gets into trouble, and out of it when a line of input says so.
 *
 *   healthy   runs a few tasks
 *   hazard    one task waits for another, which a spare worker runs
 *   deadlock  every worker does that at once
 *   starve    every worker is held, with a task queued, until a line; the next line starts over
 *   retry     every worker waits for a queued task with timeouts, and gives up after a line */
#include "refpool.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 2 };

static struct refpool *pool;
static pthread_barrier_t all_busy;
static sem_t let_go;

/* A sanitized program may have options of its own, which then hide the library's. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

static struct future *nothing(void *unused)
{
    return unused;
}

static struct future *dawdle(void *unused)
{
    usleep(20000);
    return unused;
}

static struct future *wait_for_child(void *together)
{
    if (together)
        pthread_barrier_wait(together);
    struct future *child = refpool_submit(pool, dawdle, NULL);
    refpool_wait(child); /* waits for its own pool */
    refpool_release(child);
    return NULL;
}

static struct future *hold_worker(void *unused)
{
    (void)unused;
    sem_wait(&let_go); /* waits for something unrelated */
    return NULL;
}

static struct future *retry_child(void *together)
{
    pthread_barrier_wait(together);
    struct future *child = refpool_submit(pool, nothing, NULL);
    while (!refpool_wait_for(child, 20) && sem_trywait(&let_go) != 0)
        continue;
    refpool_release(child);
    return NULL;
}

static void finish(struct future **tasks, int count)
{
    refpool_wait_all(tasks, count);
    for (int i = 0; i < count; i++)
        refpool_release(tasks[i]);
}

static void run(refpool_task *task, void *argument, int count)
{
    struct future *tasks[WORKERS];
    for (int i = 0; i < count; i++)
        tasks[i] = refpool_submit(pool, task, argument);
    finish(tasks, count);
}

static int await_line(void)
{
    char line[16];
    return fgets(line, sizeof line, stdin) != NULL;
}

static void hold_workers(refpool_task *task)
{
    do {
        struct future *tasks[WORKERS + 1];
        for (int i = 0; i < WORKERS; i++)
            tasks[i] = refpool_submit(pool, task, &all_busy);
        tasks[WORKERS] = refpool_submit(pool, nothing, NULL);
        await_line();
        for (int i = 0; i < WORKERS; i++)
            sem_post(&let_go);
        finish(tasks, WORKERS + 1);
    } while (await_line());
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    pool = refpool_create("jobs", WORKERS, WORKERS);
    pthread_barrier_init(&all_busy, NULL, WORKERS);
    sem_init(&let_go, 0, 0);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());

    if (strcmp(mode, "hazard") == 0)
        run(wait_for_child, NULL, 1);
    else if (strcmp(mode, "deadlock") == 0)
        run(wait_for_child, &all_busy, WORKERS);
    else if (strcmp(mode, "starve") == 0)
        hold_workers(hold_worker);
    else if (strcmp(mode, "retry") == 0)
        hold_workers(retry_child);
    else
        run(nothing, NULL, WORKERS);
    refpool_destroy(pool);
    puts("done");
}
