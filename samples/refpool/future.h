/* What the runtime's files share. Each primitive is defined in another file than its callers, so
 * that every call to one is an ordinary call into the library, which a tracer can see. */
#pragma once

#pragma GCC visibility push(default)
#include "refpool.h"
#pragma GCC visibility pop

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

struct listener {
    void (*notify)(void *context); /* called once, with no lock held; may free the listener */
    void *context;
    struct listener *prev, *next;
};

struct future {
    atomic_int references;
    pthread_mutex_t lock;
    atomic_bool done; /* set under the lock, and `listeners` is then the completer's */
    struct listener *listeners;

    refpool_task *task; /* NULL for a plain promise */
    void *argument;
    struct timespec due;        /* of a delay */
    struct future *prev, *next; /* in a pool's queue, or among the delays */
};

struct future *future_retain(struct future *future);
void future_release(struct future *future);

/* Notifies at once if the future is done. */
void future_listen(struct future *future, struct listener *listener);
/* False if it is too late: the listener has been notified, or is about to be. */
bool future_unlisten(struct future *future, struct listener *listener);

/* Once `needed` of the `leaders` are done, queues `future` to `pool`, or without one completes it.
 */
void future_after(struct future *future, struct refpool *pool, struct future *const *leaders,
                  size_t count, size_t needed);

/* Zeroed. Like .NET, the runtime gives up when memory or threads run out. */
void *allocate(size_t size);
pthread_t start_thread(void *(*run)(void *argument), void *argument);
void name_thread(const char *name, const char *suffix);

/* On the monotonic clock. */
struct timespec time_after(long milliseconds);
/* False once `deadline`, if there is one, has passed. */
bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, const struct timespec *deadline);
