/* The other end of poolwatch.h. */
#include "hooks/process.h"
#include "hooks/squeeze.h"
#include "include/poolwatch.h"
#include "record/described.h"

static int create_pool(uintptr_t pool, const char *name, int max_workers, uintptr_t created_at)
{
    max_workers = max_workers < 0 ? WORKERS_UNLIMITED : squeezed(max_workers);
    if (begin_watching())
        note_pool_created(pool, (struct pool_facts){LIBRARY_OWN, name, max_workers, created_at, 0});
    return max_workers;
}

long poolwatch_note_v1(int event, uintptr_t pool, const void *object, long number);
EXPORT long poolwatch_note_v1(int event, uintptr_t pool, const void *object, long number)
{
    uintptr_t task = (uintptr_t)object;
    switch (event) {
    case POOLWATCH_POOL_CREATED:
        return create_pool(pool, object, (int)number, CALLER());
    case POOLWATCH_POOL_DESTROYED:
        note_pool_destroyed(pool);
        break;
    case POOLWATCH_TASK_QUEUED:
        note_task_created(task, &(struct task_facts){pool, .submitted_at = CALLER()});
        note_submit(pool, FRAME());
        note_task_queued(pool, task);
        break;
    case POOLWATCH_TASK_WITHDRAWN:
        note_task_withdrawn(pool, task);
        break;
    case POOLWATCH_TASK_STARTED:
        note_task_started(pool, task);
        break;
    case POOLWATCH_TASK_FINISHED:
        note_task_done(task);
        note_task_returned();
        break;
    case POOLWATCH_AWAIT_ALL:
    case POOLWATCH_AWAIT_ANY:
        note_await_begin(await_of(object, number, event == POOLWATCH_AWAIT_ANY));
        break;
    case POOLWATCH_AWAIT_END:
        note_await_end(number, FRAME());
        break;
    default: /* from a later header */
        break;
    }
    return number;
}
