/* A library that starts a pool of its own when it is loaded. Each task waits for a later one. */
#include <pthread.h>
#include <semaphore.h>

enum { WORKERS = 2, ROOM = 2 * WORKERS };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static struct task {
    void (*run)(void *argument);
    void *argument;
} tasks[ROOM];
static int first, end;

static void submit(void (*run)(void *argument), void *argument)
{
    pthread_mutex_lock(&lock);
    tasks[end++] = (struct task){run, argument};
    pthread_cond_signal(&has_work);
    pthread_mutex_unlock(&lock);
}

static void resize_photo(void *done)
{
    sem_post(done);
}

static void resize_album(void *done)
{
    sem_init(done, 0, 0);
    submit(resize_photo, done);
    sem_wait(done);
}

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (first == end)
            pthread_cond_wait(&has_work, &lock);
        struct task task = tasks[first++];
        pthread_mutex_unlock(&lock);
        task.run(task.argument);
    }
    return unused;
}

__attribute__((constructor)) static void start_pool(void)
{
    static sem_t done[WORKERS];
    pthread_t worker;
    for (int i = 0; i < WORKERS; i++)
        submit(resize_album, &done[i]);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&worker, NULL, work, NULL);
}
