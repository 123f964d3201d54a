#include "judge/suspects.h"

#include "base/macros.h"
#include "judge/chain.h"
#include "judge/clients.h"
#include "judge/diagnosis.h"
#include "judge/graph.h"
#include "judge/parties.h"
#include "judge/services.h"
#include "judge/standstill.h"

#include <utlist.h>

/* The pool in which the process as a whole, or its first thread, works; or NULL. */
static const struct queue *pool_of(const struct host *host)
{
    return host->count ? host->waiters->pool : NULL;
}

/* Of the host, another that serves the same clients, or the one that it works for; or NULL. */
static const struct finding *finding_near(const struct host *host)
{
    const struct service *service = host->service;
    FOR_EACH(sibling, service ? service->hosts : NULL, service ? service->count : 0)
        if ((*sibling)->finding)
            return (*sibling)->finding;
    const struct host *owner = pool_of(host) ? pool_of(host)->host : host;
    return host->finding ?: owner->finding;
}

/* Whether its clock runs, so that it may yet explain why clients wait. */
static bool may_become_finding(const struct queue *queue, int64_t stall_ms)
{
    const struct timing *timing = &queue->timing;
    return timing->backlog > 0 && !queue->diagnosis.is_sick &&
           (timing->stalled || is_strained(timing, stall_ms));
}

/* With work queued, a stronger finding is on its way. */
static bool has_work_queued(const struct scene *scene, const struct host *host)
{
    for (const struct queue *queue = scene->queues; queue; queue = queue->next)
        if ((queue->host == host || queue == pool_of(host)) &&
            may_become_finding(queue, scene->stall_ms))
            return true;
    return false;
}

/* Threads that are merely all blocked are often housekeeping, or a batch that is meant to be slow.
 * Unless somebody asks, it takes clients or a standstill to make them a sign of trouble. */
bool suspect_is_worth_telling(const struct scene *scene, const struct queue *queue)
{
    const struct host *host = queue->host;
    const struct service *service = host->service;
    const struct finding *shown = finding_near(host);
    if ((shown && (shown->kind > FINDING_SUSPECT || shown->cause == CAUSE_CLIENTS)) ||
        (queue->timing.backlog == QUEUE_UNKNOWN && has_work_queued(scene, host)))
        return false;
    return scene->round->is_asked || queue->timing.backlog_is_clients ||
           (service && service->complaint) ||
           (standstill_is_a_hang(host) && host->standstill.but_for_signals);
}

/* Clients that came all at once, and are being worked off, are a batch. A worker that waits shows
 * its progress to the clocks. One that computes shows it only by answering, and then its service
 * would have no complaint. */
static bool works_off_a_batch(const struct queue *queue, int64_t stall_ms)
{
    const struct timing *timing = &queue->timing;
    const struct service *service = queue->host->service;
    bool only_computes = service && service->complaint;
    FOR_EACH(member, queue->members, queue->count)
        only_computes &= (*member)->thread->computes;
    return queue->pool && !queue->pool->tentative && !only_computes && timing->behind_ms &&
           !timing->backlog_persists && timing->stalled_ms < stall_ms &&
           (timing->backlog_is_clients || clients_wait_for(queue, stall_ms));
}

static bool is_explained_soon(struct scene *scene, const struct service *service)
{
    int64_t stall_ms = scene->stall_ms;
    bool is_overdue = service->complaint_ms >= TREND_STALLS * stall_ms + stall_ms / 2;
    graph_walk(scene, &service->relay->node, (struct walk){0});
    for (const struct queue *queue = scene->queues; queue; queue = queue->next) {
        if (queue->host->service != service && !was_reached(scene, &queue->node))
            continue;
        if (works_off_a_batch(queue, stall_ms) ||
            (may_become_finding(queue, stall_ms) && !is_overdue))
            return true;
    }
    return false;
}

/* With requests unread, it is the thread that should read them: one that computes, or a busy event
 * loop. Otherwise it is the crowd, unless that waits by choice and the requests were passed on. */
static struct party *party_at_fault(struct scene *scene, const struct service *service)
{
    size_t count = 0, room = 0;
    FOR_EACH(host, service->hosts, service->count)
        room += (*host)->count;
    struct waiter **waiters = ARENA_ARRAY(scene->arena, struct waiter *, room);
    FOR_EACH(host, service->hosts, service->complaint == COMPLAINT_UNREAD ? service->count : 0)
        FOR_EACH(waiter, (*host)->waiters, (*host)->count) {
            const struct thread *thread = waiter->thread;
            bool holds_up = waiter->pool && holds_up_clients(waiter->pool);
            if (!thread->is_housekeeping && (thread->computes || holds_up))
                waiters[count++] = waiter;
        }
    const struct queue *crowd = count ? NULL : service->crowd;
    crowd = crowd && !crowd->is_kept_waiting && service->relay->node.needs ? NULL : crowd;
    return party_of_waiters(scene, crowd ? crowd->members : waiters, crowd ? crowd->count : count,
                            ROLE_CAUSE);
}

static const char *evidence_of(const struct service *service)
{
    static const char *const texts[] = {
        [COMPLAINT_UNREAD] = "requests have gone unread for the stall time",
        [COMPLAINT_BEHIND_WORKERS] =
            "more clients wait than there are workers, which are all blocked",
        [COMPLAINT_BEHIND_CONNECTIONS] = "it ignores more clients than its few connections serve",
        [COMPLAINT_BEHIND_HELPER] = "no client is answered, and a helper process is held up",
        [COMPLAINT_GROWING] = "more and more clients wait for an answer",
        [COMPLAINT_GIVING_UP] = "clients give up before they are answered",
        [COMPLAINT_TURNED_AWAY] = "the listener's queue is full, and new clients are turned away",
    };
    const struct waiting_clients *total = &service->total;
    if (service->complaint == COMPLAINT_UNREAD && total->unread == total->unaccepted)
        return "new connections have not been accepted for the stall time";
    return texts[service->complaint];
}

static void suspect_service(struct scene *scene, struct service *service, struct host *subject)
{
    struct finding *finding =
        finding_begin(scene, subject,
                      (struct diagnosis){.kind = FINDING_SUSPECT,
                                         .cause = CAUSE_CLIENTS,
                                         .inferred_from = evidence_of(service)});
    struct party *party = party_at_fault(scene, service);
    party->id = service->relay->id;
    party->name = subject->facts->program;
    party->stalled_ms = service->complaint_ms;
    DL_APPEND(finding->parties, party);
    struct queue *start = service->relay->node.needs ? service->relay : service->crowd;
    if (service->front && !queue_has_idle(service->front))
        start = service->front;
    if (start)
        chain_describe(scene, &start->node, finding);
    /* The servers along the way are part of this incident. */
    for (const struct step *step = finding->chain; step; step = step->next)
        host_note_finding(scene_host(scene, step->pid), finding);
}

void suspect_unserved_clients(struct scene *scene)
{
    for (struct service *service = scene->services; service; service = service->next) {
        struct host *subject = service_subject(service);
        if (subject && service->complaint && service->complaint_ms >= scene->stall_ms &&
            !finding_near(subject) && !is_explained_soon(scene, service))
            suspect_service(scene, service, subject);
    }
}

static struct party *suspect_waiters(struct scene *scene, struct waiter **waiters, size_t count,
                                     enum cause cause, const char *evidence)
{
    struct finding *finding = finding_begin(
        scene, waiters[0]->host,
        (struct diagnosis){.kind = FINDING_SUSPECT, .cause = cause, .inferred_from = evidence});
    struct party *party = party_of_waiters(scene, waiters, count, ROLE_CAUSE);
    DL_APPEND(finding->parties, party);
    FOR_EACH(waiter, waiters, count) {
        (*waiter)->finding = finding;
        (*waiter)->is_cause = true;
    }
    return party;
}

/* An event loop that only the other threads can wake is their victim. */
static int pollers_last(const struct waiters *a, const struct waiters *b)
{
    return (a->wait == WAIT_POLL) - (b->wait == WAIT_POLL);
}

void suspect_standstills(struct scene *scene)
{
    FOR_EACH(host, scene->hosts, scene->host_count) {
        if (host->facts->is_witness || finding_near(host) || !standstill_is_a_hang(host) ||
            host->standstill.ms < scene->stall_ms || has_work_queued(scene, host) ||
            !(host->standstill.but_for_signals || scene->round->is_asked))
            continue;
        struct waiter **waiters = ARENA_ARRAY(scene->arena, struct waiter *, host->count);
        size_t count = 0;
        FOR_EACH(waiter, host->waiters, host->count)
            if (is_held(waiter) && !waiter->thread->is_housekeeping)
                waiters[count++] = waiter;
        struct party *party = suspect_waiters(scene, waiters, count, CAUSE_STANDSTILL,
                                              "every thread waits for another, with no timeout");
        party->stalled_ms = host->standstill.ms;
        DL_SORT(party->waiters, pollers_last);
    }
}

/* Those that have waited for the owner's lock for so long. `line` may be NULL. */
static size_t line_behind(const struct waiter *owner, int64_t least_ms, struct waiter **line)
{
    size_t count = 0;
    for (const struct edge *edge = owner->node.needed_by; edge; edge = edge->next) {
        struct waiter *waiter = as_want(edge->node) ? as_waiter(edge->node->needed_by->node) : NULL;
        if (!waiter || waiter->thread->wait.kind != WAIT_LOCK || waiter->still_ms < least_ms)
            continue;
        if (line)
            line[count] = waiter;
        count++;
    }
    return count;
}

bool holds_up_a_line(const struct scene *scene, const struct waiter *owner, int64_t least_ms)
{
    enum { LEAST_LINE = 3 }; /* one or two may be taking turns with it by design */
    return scene->round->is_asked && owner->holds && is_held(owner) &&
           !owner->host->facts->is_witness && line_behind(owner, least_ms, NULL) >= LEAST_LINE;
}

void suspect_held_locks(struct scene *scene)
{
    FOR_EACH_WAITER(owner, scene) {
        if (!holds_up_a_line(scene, owner, scene->stall_ms) || finding_near(owner->host) ||
            has_work_queued(scene, owner->host))
            continue;
        struct waiter **waiters = ARENA_ARRAY(scene->arena, struct waiter *, owner->host->count);
        size_t count = line_behind(owner, scene->stall_ms, waiters);
        waiters[count++] = owner;
        suspect_waiters(scene, waiters, count, CAUSE_BLOCKED,
                        "they wait for one lock, and its owner is blocked")
            ->stalled_ms = waiters[0]->still_ms;
    }
}
