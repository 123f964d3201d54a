#include "pools/native/groups/queues.h"

#include "pools/native/pending.h"

/* A descriptor is the pool's queue only if several workers wait on it, or the only worker does. */
static void note_home(struct ledger *ledger, const struct pool *pool)
{
    const struct wait *home = NULL;
    int waiters = 0;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        if (worker->activity != ACTIVITY_IDLE)
            continue;
        home = home ? home : &worker->wait;
        waiters += worker->wait.object == home->object && worker->wait.fd == home->fd;
    }
    if (home && (waiters > 1 || pool->worker_count == 1 || home->kind == WAIT_ACCEPT))
        ledger->home = (struct wait){.kind = home->kind, .object = home->object, .fd = home->fd};
}

static int64_t pending_at_home(struct target *target, const struct wait *home)
{
    if (home->kind == WAIT_SEMAPHORE)
        return permits_of(target, home->object);
    return home->kind == WAIT_NONE ? QUEUE_UNKNOWN : pending_on(target, home->fd);
}

/* Workers that are held up by their clients leave further clients waiting at the door. An empty
 * accept queue says nothing, for another thread may be queueing those. */
static int64_t pending_at_door(struct target *target, const struct pool *pool)
{
    struct descriptor connection;
    int fd = pool->workers->wait.fd;
    if (fd < 0 || !target_describe_fd(target, fd, &connection))
        return QUEUE_UNKNOWN;
    int64_t pending = pending_on(target, connection.accepted_from);
    return pending > 0 ? pending : QUEUE_UNKNOWN;
}

void queues_read(struct look_context *look, struct ledger *ledger, struct pool *pool)
{
    note_home(ledger, pool);
    pool->queued = pending_at_home(look->target, &ledger->home);
    if (pool->queued == QUEUE_UNKNOWN && pool_is_all_blocked(pool))
        pool->queued = pending_at_door(look->target, pool);
}
