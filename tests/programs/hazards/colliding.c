/* A task awaits its child on a semaphore whose address has the same hash as the queue's. */
#include "host.h"
#include "rounds.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

enum { HASHES = 1 << 12, CANDIDATES = 64 * HASHES };

static sem_t has_task, finished, candidates[CANDIDATES], *child_done = candidates;
static void (*volatile task)(void);

static OWN_FRAME void submit(void (*run)(void))
{
    task = run;
    sem_post(&has_task);
    STAY();
}

static void *work(void *unused)
{
    while (sem_wait(&has_task) == 0)
        task();
    return unused;
}

static void child(void)
{
    poll(NULL, 0, 1);
    sem_post(child_done);
    STAY();
}

static void parent(void)
{
    submit(child);
    sem_wait(child_done); /* waits for its child */
    sem_post(&finished);
    STAY();
}

/* So that the parent as a rule begins its wait before the woken spare runs. */
static void take_turns(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

int main(void)
{
    take_turns();
    while (spread((uintptr_t)child_done, HASHES) != spread((uintptr_t)&has_task, HASHES))
        child_done++;
    sem_init(child_done, 0, 0);
    sem_init(&has_task, 0, 0);
    sem_init(&finished, 0, 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    while (next_round(true)) {
        submit(parent);
        sem_wait(&finished);
    }
}
