/* oneTBB. The analyzer reads arenas from memory, and knows each by the address of its private part.
 * Only enqueued tasks are noted: a thread that waits for a spawned one as a rule runs it itself. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"
#include "record/described.h"

/* The start of d1::task_arena_base, which programs have compiled in and so cannot change. */
struct task_arena {
    intptr_t version;
    int initialization;
    uintptr_t arena;
    int max_concurrency; /* negative for one a processor */
    int reserved_slots;
};

/* With no handle, a task goes to the caller's own arena, whose address is not public. The handle is
 * read first because the task may destroy it. */
#define ENQUEUE_IN(call)                          \
    uintptr_t arena = handle ? handle->arena : 0; \
    call;                                         \
    if (arena)                                    \
    note_submit(arena, FRAME())

CXX_ADAPTER(void, enqueue, (void *task, struct task_arena *handle),
            "_ZN3tbb6detail2r17enqueueERNS0_2d14taskEPNS2_15task_arena_baseE")
{
    ENQUEUE_IN(ADAPTED(enqueue)(task, handle));
}

CXX_ADAPTER(
    void, enqueue_in_group, (void *task, void *group, struct task_arena *handle),
    "_ZN3tbb6detail2r17enqueueERNS0_2d14taskERNS2_18task_group_contextEPNS2_15task_arena_baseE")
{
    ENQUEUE_IN(ADAPTED(enqueue_in_group)(task, group, handle));
}

CXX_ADAPTER(void, initialize, (struct task_arena * handle),
            "_ZN3tbb6detail2r110initializeERNS0_2d115task_arena_baseE")
{
    /* Reserved slots are for the application's threads, and come on top of the workers. */
    int workers = handle->max_concurrency - handle->reserved_slots;
    if (workers > 0)
        handle->max_concurrency -= workers - squeezed(workers);
    ADAPTED(initialize)(handle);
}
