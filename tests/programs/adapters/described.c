/* PROGRAM any|outside|withdrawn: the one worker of a described pool queues two tasks and waits for
 * either; or for the first or something that is no task; or withdraws both and sleeps. */
#include <poolwatch.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static char pool, parent, children[2], timer;

static void *work(void *mode)
{
    poolwatch_task_started(&pool, &parent);
    poolwatch_task_queued(&pool, &children[0]);
    poolwatch_task_queued(&pool, &children[1]);
    if (strcmp(mode, "withdrawn") == 0) {
        poolwatch_task_withdrawn(&pool, &children[0]);
        poolwatch_task_withdrawn(&pool, &children[1]);
        sleep(1);
        return NULL;
    }
    const void *awaited[] = {&children[0], strcmp(mode, "any") == 0 ? &children[1] : &timer};
    poolwatch_await_any(awaited, 2);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t worker;
    poolwatch_pool_created(&pool, "own", 1);
    poolwatch_task_queued(&pool, &parent);
    pthread_create(&worker, NULL, work, argv[argc - 1]);
    return pthread_join(worker, NULL);
}
