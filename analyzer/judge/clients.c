/* A request that nobody has read waits for a worker. One that was read and is not yet answered may
 * be a long poll or a slow asynchronous call, so it counts only beside other evidence. */
#include "judge/clients.h"

#include "base/macros.h"
#include "judge/diagnosis.h"

/* One unread request may be a paused upload, or be pipelined behind a long poll. */
enum { LEAST_UNREAD_ALONE = 2 };

struct waiting_clients clients_total(const struct snapshot *snapshot)
{
    struct waiting_clients total = {.longest_unread_ms = -1, .longest_unanswered_ms = -1};
    for (const struct waiting_clients *each = snapshot->clients; each; each = each->next) {
        total.unread += each->unread;
        total.unanswered += each->unanswered;
        if (each->unread)
            total.longest_unread_ms = MAX(total.longest_unread_ms, each->longest_unread_ms);
        if (each->unanswered)
            total.longest_unanswered_ms =
                MAX(total.longest_unanswered_ms, each->longest_unanswered_ms);
    }
    return total;
}

/* Where the kernel keeps no times, the clocks must show that the wait lasts. */
static bool are_unread_for(const struct waiting_clients *total, int64_t least_ms)
{
    return total->unread && (total->longest_unread_ms < 0 || total->longest_unread_ms >= least_ms);
}

static bool computes_outside(const struct snapshot *snapshot, const struct pool *pool)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread->computes && (!pool || thread->pool != pool))
            return true;
    return false;
}

/* One with work in its queue, or a larger one whose queue cannot be seen either. The smaller is
 * apt to be a few housekeeping threads that sleep alike. */
static bool has_likelier_pool(const struct snapshot *snapshot, const struct pool *pool)
{
    for (const struct pool *other = snapshot->pools; other; other = other->next) {
        bool larger = other->queued == QUEUE_UNKNOWN && other->worker_count > pool->worker_count;
        if ((other->queued > 0 || larger) && !pool_count(other, ACTIVITY_IDLE))
            return true;
    }
    return false;
}

/* Whether the pool is the likeliest reason for clients to wait. */
static bool holds_up_clients(const struct snapshot *snapshot, const struct pool *pool)
{
    /* These read from the sockets themselves, so the kernel holds their queue. */
    if (pool->is_event_loop || pool->of_processes)
        return true;
    if (pool->queued != QUEUE_UNKNOWN)
        return pool->queued > 0;
    /* The threads of an interpreter all look alike, whatever they are for. */
    return !snapshot->unread_runtime && !has_likelier_pool(snapshot, pool) &&
           !computes_outside(snapshot, pool);
}

bool clients_wait_for(const struct snapshot *snapshot, const struct pool *pool, int64_t stall_ms)
{
    struct waiting_clients total = clients_total(snapshot);
    return are_unread_for(&total, clients_notable_ms(stall_ms)) &&
           !pool_count(pool, ACTIVITY_IDLE) && holds_up_clients(snapshot, pool);
}

/* More requests have been read than the pool has workers for, and none of those is free. */
static int64_t unanswered_beyond(const struct waiting_clients *total, const struct pool *pool,
                                 int64_t least_ms)
{
    if (pool->queued != QUEUE_UNKNOWN || pool_count(pool, ACTIVITY_IDLE) ||
        total->longest_unanswered_ms < least_ms)
        return 0;
    return MAX(total->unanswered - pool->worker_count, 0);
}

int64_t clients_as_backlog(const struct snapshot *snapshot, const struct pool *pool,
                           int64_t stall_ms)
{
    if (pool->queued > 0 && !pool->more_queued)
        return 0;
    struct waiting_clients total = clients_total(snapshot);
    int64_t backlog = clients_wait_for(snapshot, pool, stall_ms) ? total.unread : 0;
    bool full = pool->max_workers > 1 && pool_is_full(pool);
    if (full && !pool->of_processes && holds_up_clients(snapshot, pool))
        backlog += unanswered_beyond(&total, pool, clients_notable_ms(stall_ms));
    return backlog;
}

bool clients_are_explained(const struct snapshot *snapshot, int64_t stall_ms)
{
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        const struct timing *timing = &pool->timing;
        /* If they keep coming and its verdict is still silent, it explains nothing. */
        bool overdue = timing->backlog_persists && timing->behind_ms >= TREND_STALLS * stall_ms;
        if (!pool->tentative && timing->behind_ms > 0 && !overdue &&
            (timing->backlog_is_clients || clients_wait_for(snapshot, pool, stall_ms)))
            return true;
    }
    return false;
}

bool clients_go_unserved(const struct snapshot *snapshot, int64_t least_ms)
{
    struct waiting_clients total = clients_total(snapshot);
    if (snapshot_is_blind(snapshot))
        return are_unread_for(&total, least_ms) || total.longest_unanswered_ms >= least_ms;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        if (pool->worker_count > 1 && !pool->tentative && pool_is_all_blocked(pool) &&
            unanswered_beyond(&total, pool, least_ms))
            return true;
    return total.unread >= LEAST_UNREAD_ALONE && are_unread_for(&total, least_ms) &&
           !computes_outside(snapshot, NULL);
}
