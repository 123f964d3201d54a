#include "judge/clients.h"

#include "base/macros.h"
#include "judge/services.h"

enum {
    /* One unread request may be a paused upload, or be pipelined behind a long poll. One more
     * waiting client, or one that leaves, is as little a trend. */
    LEAST_CLIENTS = 2,
    SAMPLES_A_STALL = CLIENT_SAMPLES / 2,
};

struct waiting_clients clients_of(const struct queue *queue)
{
    const struct service *service = queue->host->service;
    struct waiting_clients own = NO_CLIENTS;
    if (!service)
        return own;
    if (queue->kind != QUEUE_POOL || !service->front)
        return service->total;
    /* A connection that is not accepted yet waits for any of the processes, not for this one. */
    for (const struct waiting_clients *each = queue->host->facts->clients; each; each = each->next)
        clients_add(&own, each);
    own.unread -= own.unaccepted;
    own.unaccepted = 0;
    return own;
}

/* Where the kernel keeps no times, the clocks must show that the wait lasts. */
static bool are_unread_for(const struct waiting_clients *clients, int64_t least_ms)
{
    return clients->unread &&
           (clients->longest_unread_ms < 0 || clients->longest_unread_ms >= least_ms);
}

static bool computes_outside(const struct host *host, const struct queue *queue)
{
    FOR_EACH(waiter, host->waiters, host->facts->thread_count)
        if (waiter->thread->computes && (!queue || waiter->pool != queue))
            return true;
    return false;
}

/* One with work in its queue, a busy event loop, or a larger pool whose queue cannot be seen
 * either. The smaller is apt to be a few housekeeping threads that sleep alike. */
static bool has_likelier_pool(const struct queue *queue)
{
    const struct host *host = queue->host;
    FOR_EACH(each, host->pools, host->facts->pool_count) {
        const struct queue *other = *each;
        bool larger = other->pool->queued == QUEUE_UNKNOWN && other->count > queue->count;
        if (other != queue && other->count && !queue_has_idle(other) &&
            (other->pool->queued > 0 || other->pool->is_event_loop || larger))
            return true;
    }
    return false;
}

bool holds_up_clients(const struct queue *queue)
{
    const struct pool *pool = queue->pool;
    if (!pool || !queue->count || !queue->host->service || queue_has_idle(queue))
        return false;
    /* These read from the sockets themselves, so the kernel holds their queue. */
    if (pool->is_event_loop || queue->kind == QUEUE_FRONT || pool->queued > 0)
        return true;
    /* An empty queue is no excuse where a client is accepted only once a worker is free. */
    bool has_a_client_each = queue->count > 1 && clients_of(queue).unanswered >= (int)queue->count;
    if (pool->queued == 0 && !has_a_client_each)
        return false;
    /* The threads of an interpreter all look alike, whatever they are for. */
    return (has_a_client_each || !queue->host->facts->unread_runtime) &&
           !has_likelier_pool(queue) && !computes_outside(queue->host, queue);
}

bool clients_wait_for(const struct queue *queue, int64_t stall_ms)
{
    struct waiting_clients clients = clients_of(queue);
    return are_unread_for(&clients, clients_notable_ms(stall_ms)) && holds_up_clients(queue);
}

/* More requests have been read than the pool has workers for, and none of those is free. */
static int64_t unanswered_beyond(const struct queue *queue, int64_t least_ms)
{
    struct waiting_clients clients = clients_of(queue);
    if (queue->pool->queued != QUEUE_UNKNOWN || queue_has_idle(queue) ||
        clients.longest_unanswered_ms < least_ms)
        return 0;
    return MAX(clients.unanswered - (int64_t)queue->count, 0);
}

int64_t clients_as_backlog(const struct queue *queue, int64_t stall_ms)
{
    const struct pool *pool = queue->pool;
    if (pool->queued > 0 && !pool->more_queued)
        return 0;
    int64_t backlog = clients_wait_for(queue, stall_ms) ? clients_of(queue).unread : 0;
    if (pool->max_workers > 1 && queue_is_full(queue) && holds_up_clients(queue))
        backlog += unanswered_beyond(queue, clients_notable_ms(stall_ms));
    return backlog;
}

/* The newest sample that is at least so old, or else the oldest. */
static const struct client_sample *sample_before(const struct client_history *history,
                                                 int64_t at_ms)
{
    size_t oldest = history->count - MIN(history->count, CLIENT_SAMPLES), i = history->count - 1;
    while (i > oldest && history->ring[i % CLIENT_SAMPLES].at_ms > at_ms)
        i--;
    return &history->ring[i % CLIENT_SAMPLES];
}

/* The totals are over the processes of the moment, and fall when one of those ends. */
static int64_t rise(uint64_t from, uint64_t to)
{
    return to > from ? (int64_t)(to - from) : 0;
}

/* A service that answers more requests than it fails is busy, or keeps some long polls. */
static enum complaint trend_between(const struct client_sample *from,
                                    const struct client_sample *to, int64_t least)
{
    least = MAX(least, rise(from->answers, to->answers) + 1);
    if (rise(from->turned_away, to->turned_away) >= least)
        return COMPLAINT_TURNED_AWAY;
    if (rise(from->gave_up, to->gave_up) >= least)
        return COMPLAINT_GIVING_UP;
    return to->unanswered - from->unanswered >= least ? COMPLAINT_GROWING : COMPLAINT_NONE;
}

/* A server that computes and answers is overloaded, which more threads would not mend. */
static bool is_merely_busy(const struct service *service, bool answers)
{
    FOR_EACH(host, service->hosts, service->count)
        if (answers && computes_outside(*host, NULL))
            return true;
    return false;
}

static bool waits_behind_workers(const struct scene *scene, const struct service *service)
{
    for (const struct queue *queue = scene->queues; queue; queue = queue->next)
        if (queue->kind == QUEUE_POOL && queue->host->service == service && queue->count > 1 &&
            !queue->pool->tentative && queue_is_all_held(queue) &&
            unanswered_beyond(queue, clients_notable_ms(scene->stall_ms)))
            return true;
    return false;
}

int64_t helper_held_ms(const struct scene *scene, const struct link *link)
{
    const struct host *helper =
        link->is_quiet && link->peer_count ? scene_host(scene, *link->peers) : NULL;
    const struct link *next = helper && helper->count == 1 && !helper->service
                                  ? helper->waiters->thread->wait.link
                                  : NULL;
    bool is_kept = next && (next->kind == LINK_FILE_LOCK || (next->listener && next->is_unread));
    return is_kept ? helper->waiters->still_ms : 0;
}

/* An event loop listens to a long poll, to learn when its client leaves. One that ignores more
 * clients than it has connections to other servers keeps them in line for those. But a thread or a
 * pool takes a connection out of the poll just to work on it. */
static enum complaint complaint_of_links(const struct scene *scene, const struct service *service,
                                         bool answers)
{
    const struct waiting_clients *total = &service->total;
    int calls = 0, waiters = 0;
    bool has_workers = false, is_helper_held = false;
    FOR_EACH(host, service->hosts, service->count) {
        waiters += (int)(*host)->count;
        FOR_EACH(pool, (*host)->pools, (*host)->facts->pool_count)
            has_workers |= !(*pool)->pool->is_event_loop;
        for (const struct link *link = (*host)->facts->links; link; link = link->next) {
            calls += link->listener || link->end == END_REMOTE;
            is_helper_held |= helper_held_ms(scene, link) > clients_notable_ms(scene->stall_ms);
        }
    }
    if (is_helper_held && !answers)
        return COMPLAINT_BEHIND_HELPER;
    bool are_in_line = !has_workers && calls > 1 && total->set_aside > MAX(calls, waiters) &&
                       total->longest_unanswered_ms >= scene->stall_ms;
    return are_in_line ? COMPLAINT_BEHIND_CONNECTIONS : COMPLAINT_NONE;
}

static struct client_sample sample_of(const struct scene *scene, const struct service *service)
{
    const struct waiting_clients *total = &service->total;
    return (struct client_sample){scene->round->now_ms, total->unanswered, total->answers,
                                  total->gave_up, total->turned_away};
}

bool clients_may_have_trend(const struct client_history *history, const struct scene *scene,
                            const struct service *service)
{
    struct client_sample now = sample_of(scene, service);
    const struct client_sample *first = sample_before(history, now.at_ms - scene->stall_ms);
    int64_t halves = 2 * (now.at_ms - first->at_ms) / MAX(scene->stall_ms, 1);
    return halves > 1 && sample_before(history, (first->at_ms + now.at_ms) / 2) == first &&
           trend_between(first, &now, halves * LEAST_CLIENTS);
}

enum complaint clients_complain(struct client_history *history, const struct scene *scene,
                                const struct service *service, int64_t *held_ms)
{
    const struct waiting_clients *total = &service->total;
    int64_t stall_ms = scene->stall_ms;
    struct client_sample now = sample_of(scene, service);
    if (!history->count ||
        now.at_ms - sample_before(history, now.at_ms)->at_ms >= stall_ms / SAMPLES_A_STALL)
        history->ring[history->count++ % CLIENT_SAMPLES] = now;
    const struct client_sample *first = sample_before(history, now.at_ms - stall_ms),
                               *middle = sample_before(history, (first->at_ms + now.at_ms) / 2);
    *held_ms = 0;
    bool answers = now.answers != first->answers;
    if (is_merely_busy(service, answers))
        return COMPLAINT_NONE;
    /* Those that a full listener has turned away wait too, and try again ever more seldom. */
    bool are_several = total->unread >= LEAST_CLIENTS || (total->unaccepted && total->turned_away);
    /* A short queue that moves keeps nobody waiting for long, though it is never empty. */
    if (are_several && are_unread_for(total, answers ? stall_ms : clients_notable_ms(stall_ms))) {
        *held_ms = MIN(total->longest_unread_ms, stall_ms) / 2;
        return COMPLAINT_UNREAD;
    }
    if (waits_behind_workers(scene, service))
        return COMPLAINT_BEHIND_WORKERS;
    enum complaint of_links = complaint_of_links(scene, service, answers);
    if (of_links)
        return of_links;

    /* In both halves of the time, since clients also come, and leave, in bursts. */
    enum complaint trend = trend_between(first, middle, LEAST_CLIENTS)
                               ? trend_between(middle, &now, LEAST_CLIENTS)
                               : 0;
    if (trend == COMPLAINT_GROWING && total->longest_unanswered_ms >= 0 &&
        total->longest_unanswered_ms < stall_ms / 2)
        return COMPLAINT_NONE;
    *held_ms = trend ? MIN(now.at_ms - first->at_ms, stall_ms / 2) : 0;
    return trend;
}
