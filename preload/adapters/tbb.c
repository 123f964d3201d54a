/* oneTBB. Only --squeeze needs an adapter here. */
#include "adapters/adapter.h"
#include "hooks/squeeze.h"

/* The start of d1::task_arena_base, which programs have compiled in and so cannot change. */
struct task_arena {
    intptr_t version;
    int initialization;
    uintptr_t arena;
    int max_concurrency; /* negative for one a processor */
    int reserved_slots;
};

CXX_ADAPTER(void, initialize, (struct task_arena * handle),
            "_ZN3tbb6detail2r110initializeERNS0_2d115task_arena_baseE")
{
    /* Reserved slots are for the application's threads, and come on top of the workers. */
    int workers = handle->max_concurrency - handle->reserved_slots;
    if (workers > 0)
        handle->max_concurrency -= workers - squeezed(workers);
    ADAPTED(initialize)(handle);
}
