#include "capture/threads/children.h"

#include "base/macros.h"
#include "capture/target/children.h"

/* Only where the answer could change a verdict. */
static bool matters(const struct snapshot *snapshot, const struct thread *thread)
{
    if (!thread_is_blocked(thread) || thread->wait.need || thread->wait.resource)
        return false;
    if (snapshot->resources)
        return true;
    if (thread->pool)
        return thread->pool->queued != 0 || snapshot->clients;
    /* The first thread stands for a worker process, of a server's or of a runtime's pool. */
    bool may_await_child = thread->managed && !thread->is_housekeeping &&
                           (wait_is_io(thread->wait.kind) || thread->wait.kind == WAIT_SLEEP);
    return (snapshot->clients || may_await_child) && thread == snapshot->threads;
}

void children_credit_parents(struct id_table *childless, struct look_context *look)
{
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (!matters(look->snapshot, thread))
            continue;
        /* A thread that has not run has started nothing. */
        uint64_t *childless_at = ID_TABLE_GET(childless, thread->tid, uint64_t);
        if (*childless_at && *childless_at == thread->kernel.wakeups)
            continue;
        enum children children = target_children(look->target, thread->tid);
        *childless_at = children == CHILDREN_NONE ? thread->kernel.wakeups : 0;
        if (children == CHILDREN_RUNNING) {
            thread->computes = true;
            thread->activity = ACTIVITY_RUNNING;
            thread->why = "a child process of its own is computing";
        }
    }
    id_table_sweep(childless, NULL);
}
