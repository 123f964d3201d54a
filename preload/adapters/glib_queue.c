/* GAsyncQueue, on which programs build pools of their own. Its length is a count of permits, so it
 * is recorded as a semaphore, and the pool is inferred like any other. */
#include "adapters/adapter.h"
#include "hooks/wait_hook.h"

/* After a GMutex, a GCond and the two ends of a GQueue. Only the analyzer reads it, and a wrong
 * value can only make the queue seem shorter. */
#define LENGTH_OF(queue) ((uintptr_t)(queue) + 5 * sizeof(void *))

#define POP_IN(call, timed)                                \
    WAIT_IN(call, EVENT_SEM_WAIT, LENGTH_OF(queue), timed, \
            count_take(slot, result != NULL) ? OUTCOME_SERVED : OUTCOME_TIMED_OUT)

ADAPTER(void, g_async_queue_push, (void *queue, void *data))
{
    note_post(LENGTH_OF(queue));
    ADAPTED(g_async_queue_push)(queue, data);
}

ADAPTER(void, g_async_queue_push_sorted, (void *queue, void *data, void *compare, void *context))
{
    note_post(LENGTH_OF(queue));
    ADAPTED(g_async_queue_push_sorted)(queue, data, compare, context);
}

ADAPTER(void *, g_async_queue_pop, (void *queue))
{
    POP_IN(ADAPTED(g_async_queue_pop)(queue), false);
}

ADAPTER(void *, g_async_queue_timeout_pop, (void *queue, uint64_t microseconds))
{
    POP_IN(ADAPTED(g_async_queue_timeout_pop)(queue, microseconds), true);
}
