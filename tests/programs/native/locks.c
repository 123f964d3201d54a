/* Two threads that each hold a lock of the kind that the mode names, and want the other's. In
 * "join" the second holds its lock and joins the first instead. In "main" the second is the main
 * thread, so that they are no pool. In "orphan" both want a lock whose owner has ended. */
#include "fixture.h"

#include <pthread.h>

static pthread_mutex_t mutexes[2];
static pthread_rwlock_t rwlocks[2] = {PTHREAD_RWLOCK_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER};
static pthread_barrier_t both_hold;
static pthread_t threads[2];

static OWN_FRAME void take_other(long self)
{
    if (mode_is("rwlock") && self)
        pthread_rwlock_rdlock(&rwlocks[!self]);
    else if (mode_is("rwlock"))
        pthread_rwlock_wrlock(&rwlocks[!self]);
    else if (mode_is("join") && self)
        pthread_join(threads[0], NULL);
    else
        pthread_mutex_lock(&mutexes[!self]); /* wants the other mutex */
}

static void *transfer(void *index)
{
    long self = (long)index;
    if (mode_is("rwlock"))
        pthread_rwlock_wrlock(&rwlocks[self]);
    else
        pthread_mutex_lock(&mutexes[self]);
    pthread_barrier_wait(&both_hold);
    take_other(self);
    return NULL;
}

static void *lock_and_leave(void *unused)
{
    pthread_mutex_lock(&mutexes[0]);
    pthread_mutex_lock(&mutexes[1]);
    return unused;
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    if (mode_is("recursive"))
        pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    if (mode_is("robust"))
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    if (mode_is("shared"))
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&mutexes[0], &kind);
    /* The kernel refuses a cycle of two such mutexes. */
    if (mode_is("inherit"))
        pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutexes[1], &kind);

    if (mode_is("orphan")) {
        pthread_create(&threads[0], NULL, lock_and_leave, NULL);
        pthread_join(threads[0], NULL);
    }
    pthread_barrier_init(&both_hold, NULL, mode_is("main") ? 2 : 3);
    if (mode_is("main")) {
        pthread_create(&threads[0], NULL, transfer, NULL);
        pthread_mutex_lock(&mutexes[1]);
        pthread_barrier_wait(&both_hold);
        say_ready();
        take_other(1);
    }
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, transfer, (void *)i);
    if (!mode_is("orphan"))
        pthread_barrier_wait(&both_hold);
    serve_forever();
}
