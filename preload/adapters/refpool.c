/* The reference pool. Its futures say exactly who waits for what, so its findings are proven.
 *
 * A future exists, and may be running, before the call that asks for it returns. So that call
 * leaves its facts with the thread, for refpool_promise() to pick up. */
#include "adapters/adapter.h"
#include "hooks/process.h"
#include "hooks/squeeze.h"
#include "record/described.h"

#include <sys/param.h>

#define KEY(object) ((uintptr_t)(object))

static THREAD_LOCAL struct task_facts next_future;

static void *describe(void *pool, const char *name, int max_workers, uintptr_t created_at)
{
    if (pool && begin_watching())
        note_pool_created(KEY(pool),
                          (struct pool_facts){LIBRARY_REFPOOL, name, max_workers, created_at, 0});
    return pool;
}

ADAPTER(void *, refpool_create, (const char *name, int min_workers, int max_workers))
{
    max_workers = squeezed(max_workers);
    void *pool = ADAPTED(refpool_create)(name, squeezed(min_workers), max_workers);
    return describe(pool, name, MAX(max_workers, 1), CALLER());
}

ADAPTER(void *, refpool_create_context, (const char *name))
{
    return describe(ADAPTED(refpool_create_context)(name), name, 1, CALLER());
}

ADAPTER(void, refpool_destroy, (void *pool))
{
    uint64_t born = pool_birth(KEY(pool));
    note_await_begin((struct await){.count = 1, .tasks = KEY(pool), .drains = true});
    ADAPTED(refpool_destroy)(pool);
    note_await_end(true, FRAME());
    if (pool_birth(KEY(pool)) == born)
        note_pool_destroyed(KEY(pool));
}

ADAPTER(void *, refpool_submit, (void *pool, void *task, void *argument))
{
    next_future = (struct task_facts){KEY(pool), CALLER(), .function = KEY(task)};
    return ADAPTED(refpool_submit)(pool, task, argument);
}

ADAPTER(void *, refpool_yield, (void *pool))
{
    next_future = (struct task_facts){KEY(pool), .submitted_at = CALLER()};
    return ADAPTED(refpool_yield)(pool);
}

ADAPTER(void *, refpool_then, (const void *first, void *pool, void *task, void *argument))
{
    next_future = (struct task_facts){KEY(pool), CALLER(), KEY(task), await_of(&first, 1, false)};
    return ADAPTED(refpool_then)(first, pool, task, argument);
}

ADAPTER(void *, refpool_when_all, (const void *const *futures, size_t count))
{
    next_future = (struct task_facts){0, CALLER(), 0, await_of(futures, count, false)};
    return ADAPTED(refpool_when_all)(futures, count);
}

ADAPTER(void *, refpool_when_any, (const void *const *futures, size_t count))
{
    next_future = (struct task_facts){0, CALLER(), 0, await_of(futures, count, true)};
    return ADAPTED(refpool_when_any)(futures, count);
}

ADAPTER(void *, refpool_promise, (void))
{
    void *future = ADAPTED(refpool_promise)();
    note_task_created(KEY(future), &next_future);
    next_future = (struct task_facts){0};
    return future;
}

ADAPTER(void, refpool_schedule, (void *pool, void *task))
{
    note_task_queued(KEY(pool), KEY(task));
    ADAPTED(refpool_schedule)(pool, task);
}

ADAPTER(void, refpool_execute, (void *pool, void *task))
{
    note_task_started(KEY(pool), KEY(task));
    ADAPTED(refpool_execute)(pool, task);
    note_task_returned();
}

ADAPTER(void, refpool_follow, (void *promise, void *leader))
{
    note_task_follows(KEY(promise), KEY(leader));
    ADAPTED(refpool_follow)(promise, leader);
}

ADAPTER(void, refpool_complete, (void *promise))
{
    note_task_done(KEY(promise));
    ADAPTED(refpool_complete)(promise);
}

ADAPTER(void, refpool_wait, (const void *future))
{
    note_await_begin(await_of(&future, 1, false));
    ADAPTED(refpool_wait)(future);
    note_await_end(true, FRAME());
}

ADAPTER(bool, refpool_wait_for, (const void *future, long milliseconds))
{
    note_await_begin(await_of(&future, 1, false));
    bool done = ADAPTED(refpool_wait_for)(future, milliseconds);
    note_await_end(done, FRAME());
    return done;
}

ADAPTER(void, refpool_wait_all, (const void *const *futures, size_t count))
{
    note_await_begin(await_of(futures, count, false));
    ADAPTED(refpool_wait_all)(futures, count);
    note_await_end(true, FRAME());
}

ADAPTER(size_t, refpool_wait_any, (const void *const *futures, size_t count))
{
    note_await_begin(await_of(futures, count, true));
    size_t first = ADAPTED(refpool_wait_any)(futures, count);
    note_await_end(true, FRAME());
    return first;
}
