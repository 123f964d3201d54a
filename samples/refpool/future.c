#include "future.h"

#include <stdlib.h>
#include <utlist.h>

struct future *refpool_promise(void)
{
    struct future *promise = allocate(sizeof *promise);
    atomic_init(&promise->references, 1);
    pthread_mutex_init(&promise->lock, NULL);
    return promise;
}

void refpool_complete(struct future *promise)
{
    pthread_mutex_lock(&promise->lock);
    atomic_store_explicit(&promise->done, true, memory_order_release);
    struct listener *listeners = promise->listeners, *listener, *next;
    promise->listeners = NULL;
    pthread_mutex_unlock(&promise->lock);

    DL_FOREACH_SAFE(listeners, listener, next)
        listener->notify(listener->context);
}

void refpool_follow(struct future *promise, struct future *leader)
{
    future_after(promise, NULL, &leader, 1, 1);
}

void refpool_release(struct future *future)
{
    future_release(future);
}

struct future *future_retain(struct future *future)
{
    atomic_fetch_add(&future->references, 1);
    return future;
}

void future_release(struct future *future)
{
    if (future && atomic_fetch_sub(&future->references, 1) == 1) {
        pthread_mutex_destroy(&future->lock);
        free(future);
    }
}

void future_listen(struct future *future, struct listener *listener)
{
    pthread_mutex_lock(&future->lock);
    bool done = future->done;
    if (!done)
        DL_APPEND(future->listeners, listener);
    pthread_mutex_unlock(&future->lock);
    if (done)
        listener->notify(listener->context);
}

bool future_unlisten(struct future *future, struct listener *listener)
{
    pthread_mutex_lock(&future->lock);
    bool pending = !future->done;
    if (pending)
        DL_DELETE(future->listeners, listener);
    pthread_mutex_unlock(&future->lock);
    return pending;
}
