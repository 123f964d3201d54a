/* The waits that hold a thread. */
#include "future.h"

#include <stdlib.h>

struct waiter {
    pthread_mutex_t lock;
    pthread_cond_t enough;
    size_t heard, needed;
};

static void wake_waiter(void *context)
{
    struct waiter *waiter = context;
    pthread_mutex_lock(&waiter->lock);
    if (++waiter->heard == waiter->needed)
        pthread_cond_signal(&waiter->enough);
    pthread_mutex_unlock(&waiter->lock);
}

static void hear(struct waiter *waiter, size_t needed, const struct timespec *deadline)
{
    pthread_mutex_lock(&waiter->lock);
    waiter->needed = needed;
    while (waiter->heard < needed && wait_until(&waiter->enough, &waiter->lock, deadline)) {
    }
    pthread_mutex_unlock(&waiter->lock);
}

static void block(struct future *const *futures, size_t count, size_t needed,
                  const struct timespec *deadline)
{
    if (count == 0)
        return;
    struct waiter waiter = {.lock = PTHREAD_MUTEX_INITIALIZER, .enough = PTHREAD_COND_INITIALIZER};
    struct listener *listeners = allocate(count * sizeof *listeners);
    for (size_t i = 0; i < count; i++) {
        listeners[i] = (struct listener){.notify = wake_waiter, .context = &waiter};
        future_listen(futures[i], &listeners[i]);
    }
    hear(&waiter, needed, deadline);

    /* The waiter must outlive every notification that is already on its way. */
    size_t coming = 0;
    for (size_t i = 0; i < count; i++)
        coming += !future_unlisten(futures[i], &listeners[i]);
    hear(&waiter, coming, NULL);
    pthread_cond_destroy(&waiter.enough);
    pthread_mutex_destroy(&waiter.lock);
    free(listeners);
}

void refpool_wait(struct future *future)
{
    block(&future, 1, 1, NULL);
}

bool refpool_wait_for(struct future *future, long milliseconds)
{
    struct timespec deadline = time_after(milliseconds);
    block(&future, 1, 1, &deadline);
    return future->done;
}

void refpool_wait_all(struct future *const *futures, size_t count)
{
    block(futures, count, count, NULL);
}

size_t refpool_wait_any(struct future *const *futures, size_t count)
{
    block(futures, count, 1, NULL);
    size_t first = 0;
    while (first < count && !futures[first]->done)
        first++;
    return first;
}
