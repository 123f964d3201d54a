/* oneTBB. Its idle workers spin, so a submit often wakes none, and has to be seen here. Only
 * enqueued tasks are: a thread that waits for a spawned one as a rule runs it itself. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"
#include "record/nested_waits.h"

/* The start of d1::task_arena_base, which programs have compiled in and so cannot change. */
struct task_arena {
    intptr_t version;
    int initialization;
    uintptr_t arena;
    int max_concurrency; /* negative for one a processor */
    int reserved_slots;
};

CXX_ADAPTER(void, enqueue, (void *task, struct task_arena *handle),
            "_ZN3tbb6detail2r17enqueueERNS0_2d14taskEPNS2_15task_arena_baseE")
{
    ADAPTED(enqueue)(task, handle);
    follow_library_submit(0, FRAME());
}

CXX_ADAPTER(
    void, enqueue_in_group, (void *task, void *group, struct task_arena *handle),
    "_ZN3tbb6detail2r17enqueueERNS0_2d14taskERNS2_18task_group_contextEPNS2_15task_arena_baseE")
{
    ADAPTED(enqueue_in_group)(task, group, handle);
    follow_library_submit(0, FRAME());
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
