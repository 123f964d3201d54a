#include "judge/process_pools.h"

#include "base/macros.h"

static bool listens_to(const struct waiter *waiter, pid_t dispatcher)
{
    const struct wait *wait = &waiter->thread->wait;
    if (!wait->link || wait->link->listener || wait->kind == WAIT_WRITE)
        return false;
    FOR_EACH(peer, wait->link->peers, wait->link->peer_count)
        if (*peer == dispatcher)
            return true;
    return false;
}

/* A job that was lost with its worker stays queued for ever, so only its wait can show that a
 * worker is idle. Where they take turns at one pipe, one shows it. */
static void add_worker(struct queue *queue, struct host *host)
{
    if (host->waiters->pool)
        queue->members[queue->count++] = host->waiters;
    else
        queue_add_process(queue, host, listens_to(host->waiters, queue->host->facts->pid));
}

static bool are_all_seen(const struct scene *scene, const struct pool *pool)
{
    FOR_EACH(pid, pool->processes, pool->process_count) {
        const struct host *host = scene_host(scene, *pid);
        if (!host || !host->facts->thread_count)
            return false;
    }
    return pool->process_count > 0;
}

void process_pools_resolve(struct scene *scene)
{
    for (struct queue *queue = scene->queues; queue; queue = queue->next) {
        const struct pool *pool = queue->pool;
        if (!pool || !are_all_seen(scene, pool))
            continue;
        queue->members = ARENA_ARRAY(scene->arena, struct waiter *, pool->process_count);
        queue->count = 0;
        FOR_EACH(pid, pool->processes, pool->process_count)
            add_worker(queue, scene_host(scene, *pid));
    }
}
