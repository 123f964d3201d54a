#include "judge/crowds.h"

#include "base/hash.h"
#include "base/macros.h"

#include <stdlib.h>

static int unanswered_by(const struct host *host)
{
    int count = 0;
    for (const struct waiting_clients *each = host->facts->clients; each; each = each->next)
        count += each->unanswered;
    return count;
}

/* 0 for a waiter that cannot be working on a request. */
static uint64_t place_of(const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    bool may_serve = waiter->activity == ACTIVITY_BLOCKED && thread->stack &&
                     !thread->is_housekeeping && !thread->wait.hears_clients &&
                     thread->wait.kind != WAIT_ACCEPT;
    return may_serve ? hash_number(stack_hash(thread->stack), thread->wait.kind) : 0;
}

struct gathering {
    uint64_t place;
    size_t count;
    bool is_own_code;
};

/* Of the places that have a waiter for at least every second client, and no more waiters than
 * clients, the best. Fewer are housekeeping, and more are an idle pool. */
static struct gathering find_gathering(const struct service *service)
{
    struct id_table places = {0};
    FOR_EACH(host, service->hosts, service->count)
        FOR_EACH(waiter, (*host)->waiters, unanswered_by(*host) ? (*host)->count : 0) {
            uint64_t place = place_of(waiter);
            if (!place)
                continue;
            struct gathering *there = ID_TABLE_GET(&places, place, struct gathering);
            const struct frame *culprit = stack_culprit(waiter->thread->stack);
            *there = (struct gathering){place, there->count + 1, culprit && !culprit->library};
        }
    /* The clients are counted a moment before the threads, and some may have come since. */
    size_t clients = service->total.unanswered, most = clients + clients / 4 + 1;
    struct gathering best = {0};
    ID_TABLE_FOR_EACH(const struct gathering, each, &places)
        if (2 * each->count >= clients && each->count <= most &&
            (each->is_own_code != best.is_own_code ? each->is_own_code : each->count > best.count))
            best = *each;
    id_table_clear(&places, NULL);
    return best;
}

/* A long poll keeps a thread too. But it waits for an event, by choice and as a rule with a
 * timeout, and where the runtime can be read it is known to. */
static bool is_kept_waiting(const struct waiter *waiter, const struct service *service)
{
    const struct thread *thread = waiter->thread;
    const struct wait *wait = &thread->wait;
    bool lasts =
        thread->kind == THREAD_OF_KERNEL && (!wait->expires || wait->repeats || thread->polls);
    if (wait->link || wait->kind == WAIT_LOCK)
        return lasts || service->complaint != COMPLAINT_NONE;
    return lasts && !thread->managed && !(wait->kind == WAIT_SLEEP && wait->expires);
}

static int longest_stay_first(const void *left, const void *right)
{
    const struct waiter *const *a = left, *const *b = right;
    return ((*a)->stayed_ms < (*b)->stayed_ms) - ((*a)->stayed_ms > (*b)->stayed_ms);
}

/* The clients stand in for its queue, and it has stood still for as long as half of its members. */
static void time_pile(struct queue *crowd, const struct service *service)
{
    qsort(crowd->members, crowd->count, sizeof(struct waiter *), longest_stay_first);
    int64_t stayed_ms = crowd->members[MAX(crowd->count / 2, LEAST_PILE - 1)]->stayed_ms;
    /* One that is seen at the same place again may be serving its next request. */
    if (service->total.longest_unanswered_ms >= 0)
        stayed_ms = MIN(stayed_ms, service->total.longest_unanswered_ms);
    crowd->timing = (struct timing){
        .backlog = service->total.unanswered + service->total.unread,
        .backlog_is_clients = true,
        .stalled = true,
        .stalled_ms = stayed_ms,
        .starved_ms = stayed_ms,
        .steady_ms = stayed_ms,
        .load = LOAD_UNKNOWN,
    };
}

/* A pool with work waiting is judged by that, as is a resource. */
static bool has_backlog(const struct queue *pool)
{
    return pool && pool->timing.backlog > 0 && !pool->pool->tentative;
}

static void add_crowd(struct scene *scene, struct service *service, struct gathering gathering)
{
    struct queue *crowd = service->crowd =
        scene_add_queue(scene, *service->hosts, QUEUE_CROWD, gathering.place, gathering.count);
    bool is_pile = !has_backlog(service->front), of_processes = service->count > 1;
    FOR_EACH(host, service->hosts, service->count)
        FOR_EACH(waiter, (*host)->waiters, unanswered_by(*host) ? (*host)->count : 0) {
            if (place_of(waiter) != gathering.place)
                continue;
            crowd->members[crowd->count++] = waiter;
            of_processes &= (*host)->count == 1;
            is_pile &=
                is_kept_waiting(waiter, service) && !has_backlog(waiter->pool) && !waiter->resource;
        }
    struct pool *figures = ARENA_NEW(scene->arena, struct pool);
    *figures = (struct pool){
        .name = arena_printf(scene->arena, "requests on %s", service->clients->address),
        .of_processes = of_processes,
        /* With a member for every client, a new one would serve none of these. */
        .can_grow = (int)crowd->count < service->total.unanswered + service->total.unread,
    };
    crowd->pool = figures;
    crowd->is_kept_waiting = is_pile;
    if (is_pile && crowd->count >= LEAST_PILE)
        time_pile(crowd, service);
    else
        crowd->timing.backlog = 0;
}

/* They hold nothing, wait for nothing that could be short, and end by themselves. */
static bool are_long_polls(const struct queue *crowd)
{
    FOR_EACH(member, crowd->members, crowd->count) {
        const struct wait *wait = &(*member)->thread->wait;
        if (!wait->expires || wait->repeats || wait->link || wait->resource ||
            wait->kind == WAIT_LOCK || (wait->need && wait->need->kind != NEED_OUTSIDE))
            return false;
    }
    return true;
}

void crowds_find(struct scene *scene)
{
    for (struct service *service = scene->services; service; service = service->next) {
        struct gathering gathering = find_gathering(service);
        if (gathering.count)
            add_crowd(scene, service, gathering);
        /* Their number grows until the first are due. */
        if (service->crowd && service->complaint == COMPLAINT_GROWING &&
            are_long_polls(service->crowd))
            service->complaint = COMPLAINT_NONE;
    }
}
