/* Starting work, and going on after it without holding a thread. */
#include "future.h"

#include <stdlib.h>

struct continuation {
    struct future *future;
    struct refpool *pool;
    size_t count, needed;
    atomic_size_t heard, finished; /* notifications begun, and ended */
    struct listener listeners[];
};

static void proceed(struct future *future, struct refpool *pool)
{
    if (pool)
        refpool_schedule(pool, future);
    else
        refpool_complete(future);
}

static void hear_leader(void *context)
{
    struct continuation *continuation = context;
    size_t count = continuation->count;
    if (atomic_fetch_add(&continuation->heard, 1) + 1 == continuation->needed) {
        proceed(continuation->future, continuation->pool);
        future_release(continuation->future);
    }
    if (atomic_fetch_add(&continuation->finished, 1) + 1 == count)
        free(continuation);
}

void future_after(struct future *future, struct refpool *pool, struct future *const *leaders,
                  size_t count, size_t needed)
{
    if (count == 0) {
        proceed(future, pool);
        return;
    }
    struct continuation *continuation =
        allocate(sizeof *continuation + count * sizeof *continuation->listeners);
    *continuation = (struct continuation){
        .future = future_retain(future), .pool = pool, .count = count, .needed = needed};
    for (size_t i = 0; i < count; i++) {
        struct listener *listener = &continuation->listeners[i];
        *listener = (struct listener){.notify = hear_leader, .context = continuation};
        future_listen(leaders[i], listener);
    }
}

static struct future *make_task(refpool_task *task, void *argument)
{
    struct future *future = refpool_promise();
    future->task = task;
    future->argument = argument;
    return future;
}

struct future *refpool_submit(struct refpool *pool, refpool_task *task, void *argument)
{
    struct future *future = make_task(task, argument);
    refpool_schedule(pool, future);
    return future;
}

struct future *refpool_yield(struct refpool *pool)
{
    struct future *future = refpool_promise();
    refpool_schedule(pool, future);
    return future;
}

struct future *refpool_then(struct future *first, struct refpool *pool, refpool_task *task,
                            void *argument)
{
    struct future *future = make_task(task, argument);
    future_after(future, pool, &first, 1, 1);
    return future;
}

struct future *refpool_when_all(struct future *const *futures, size_t count)
{
    struct future *all = refpool_promise();
    future_after(all, NULL, futures, count, count);
    return all;
}

struct future *refpool_when_any(struct future *const *futures, size_t count)
{
    struct future *any = refpool_promise();
    future_after(any, NULL, futures, count, 1);
    return any;
}
