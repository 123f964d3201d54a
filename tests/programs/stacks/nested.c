/* nested WORKERS PARENTS: a pool in which each parent task waits for a child. With a spare worker
 * the program ends at once; without, it prints "ready" and hangs. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define STAY() __asm__ volatile("" ::: "memory")

enum { MAX_TASKS = 4096, STACK_BYTES = 128 << 10, CHILD_US = 50000 };

static struct task {
    void (*run)(sem_t *done);
    sem_t *done;
} tasks[MAX_TASKS];
static int taken, given;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_task = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_started;

FRAME static void submit(void (*run)(sem_t *), sem_t *done)
{
    pthread_mutex_lock(&lock);
    tasks[given++] = (struct task){run, done};
    pthread_cond_signal(&has_task);
    pthread_mutex_unlock(&lock);
}

FRAME static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (taken == given)
            pthread_cond_wait(&has_task, &lock);
        struct task task = tasks[taken++];
        pthread_mutex_unlock(&lock);
        task.run(task.done);
    }
    return unused;
}

static void child(sem_t *done)
{
    usleep(CHILD_US);
    sem_post(done);
}

FRAME static void await_child(void)
{
    volatile char secret[] = "hunter2 is on the stack";
    sem_t done;
    sem_init(&done, 0, 0);
    submit(child, &done);
    sem_wait(&done); /* waits for the child */
    (void)secret[0]; // NOLINT(clang-analyzer-core.StackAddressEscape): the child is done
}

FRAME static void passes_on(void)
{
    STAY();
    await_child();
}

FRAME static void parent(sem_t *done)
{
    pthread_barrier_wait(&all_started);
    passes_on();
    sem_post(done);
    STAY();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long workers = strtol(argv[1], NULL, 10), parents = strtol(argv[2], NULL, 10);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_barrier_init(&all_started, NULL, parents + 1);
    for (long i = 0; i < workers; i++)
        if (pthread_create(&thread, &attributes, work, NULL) != 0)
            return 1;
    static sem_t finished;
    sem_init(&finished, 0, 0);
    for (long i = 0; i < parents; i++)
        submit(parent, &finished);
    pthread_barrier_wait(&all_started);
    puts("ready");
    fflush(stdout);
    for (long i = 0; i < parents; i++)
        sem_wait(&finished);
    return 0;
}
