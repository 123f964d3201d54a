#include "judge/outlook.h"

#include "base/macros.h"
#include "judge/clients.h"
#include "judge/crowds.h"
#include "judge/diagnosis.h"
#include "judge/graph.h"
#include "judge/standstill.h"
#include "judge/suspects.h"

/* A backlog that only shrinks for the stall time divided by this is a batch. */
enum { BATCH_DIVISOR = 3 };

static void be_unsure(struct outlook *outlook, struct scene *scene, const struct host *host,
                      const char *what, const char *why)
{
    const struct snapshot *facts = host->facts;
    if (!outlook->unsure && !facts->is_witness)
        outlook->unsure = arena_printf(scene->arena, "in %s (pid %d), %s%s", facts->program,
                                       facts->pid, what, why);
}

static void note_backlog(struct outlook *outlook, struct scene *scene, const struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    int64_t stall_ms = scene->stall_ms;
    /* A batch shows itself sooner, so that `attach` need not outlast it. */
    bool is_batch = timing->backlog_drains && timing->behind_ms >= stall_ms / BATCH_DIVISOR;
    if (!is_strained(timing, stall_ms))
        return;
    outlook->is_strained = true;
    /* One that has stood still for the stall time has been judged. */
    if (is_batch || timing->behind_ms >= TREND_STALLS * stall_ms || timing->starved_ms >= stall_ms)
        return;
    outlook->is_undecided = true;
    if (timing->behind_ms >= stall_ms && timing->backlog_persists)
        be_unsure(outlook, scene, queue->host, "work has begun to back up", "");
}

static void note_stall(struct outlook *outlook, struct scene *scene, const struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    int64_t stall_ms = scene->stall_ms;
    int64_t age_ms = timing->backlog > 0 ? timing->starved_ms : timing->stalled_ms;
    if (is_settling(queue, stall_ms))
        age_ms = MIN(age_ms, timing->steady_ms);
    /* A pool of tasks that block is all blocked at most looks, and has got on by the next. */
    bool keeps_moving = timing->has_moved && !timing->stalled_ms && scene->round->is_asked &&
                        timing->steady_ms >= stall_ms / 4;
    /* Any look may catch a poller awake, so only a sign of work shows that there is no stall. */
    bool is_too_soon =
        queue->pool && queue->count && !timing->has_moved && timing->steady_ms < stall_ms;
    if (timing->stalled ? keeps_moving : !is_too_soon)
        return;
    if (outlook->youngest_stall_ms < 0 || age_ms < outlook->youngest_stall_ms)
        outlook->youngest_stall_ms = age_ms;
    if (age_ms >= stall_ms)
        return;
    outlook->is_undecided = true;
    if (timing->stalled_ms >= stall_ms / 2 && stall_ms)
        be_unsure(outlook, scene, queue->host,
                  "a pool has been blocked for less than the stall time", "");
}

static bool has_coroutines(const struct queue *queue)
{
    return queue->host->facts->coroutine_count > 0;
}

static bool has_slow_upstream(const struct queue *relay, int64_t stall_ms)
{
    const struct waiting_clients *total = &relay->host->service->total;
    for (const struct edge *edge = relay->node.needs; edge; edge = edge->next) {
        int64_t waited_ms = as_want(edge->node)->link->waited_ms;
        if (total->unanswered + total->unsure > 1 && (waited_ms < 0 || waited_ms >= stall_ms / 2))
            return true;
    }
    return false;
}

/* Whether a finding is near enough that the way of its waits should be known. */
static bool is_sign(const struct scene *scene, const struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    int64_t stall_ms = scene->stall_ms;
    /* Only what a proxy waits for can tell its long polls from a hung backend. */
    if (queue->kind == QUEUE_RELAY)
        return queue->host->service->complaint != COMPLAINT_NONE ||
               (scene->round->is_asked && has_slow_upstream(queue, stall_ms));
    /* These are in view only while looks go deep. */
    bool needs_depth = queue->kind == QUEUE_CROWD || has_coroutines(queue);
    if (timing->backlog == 0 || (timing->backlog < 0 && !scene->round->is_asked))
        return queue->diagnosis.is_sick && queue->diagnosis.kind > FINDING_SUSPECT;
    return queue->diagnosis.is_sick ||
           (timing->stalled && (needs_depth || timing->stalled_ms >= stall_ms / 4)) ||
           (is_strained(timing, stall_ms) && !timing->backlog_drains &&
            (needs_depth || timing->behind_ms >= stall_ms / 2));
}

static void tie_workers(struct outlook *outlook, struct scene *scene, const struct queue *queue)
{
    FOR_EACH(worker, queue->pool->processes, queue->pool->process_count) {
        tie_add(scene, &outlook->ties, queue->host->facts->pid, *worker);
        outlook->ties->is_worker = true;
    }
}

static void note_queue(struct outlook *outlook, struct scene *scene, struct queue *queue)
{
    const struct timing *timing = &queue->timing;
    const struct service *service = queue->host->service;
    bool is_witness = queue->host->facts->is_witness;
    if (is_sign(scene, queue) && !is_witness) {
        bool passes_on = queue->kind != QUEUE_RELAY || queue->node.needs || !service->crowd;
        outlook->is_troubled = true;
        chain_add_ties(scene, passes_on ? queue : service->crowd, &outlook->ties);
    }
    if (queue->kind == QUEUE_RELAY || timing->backlog == 0 ||
        (is_witness && !queue->node.needed_by))
        return;
    if (queue->kind == QUEUE_POOL)
        tie_workers(outlook, scene, queue);
    note_backlog(outlook, scene, queue);
    note_stall(outlook, scene, queue);
    /* With no queue to see, only the stacks can show that the workers wait for their own pool. */
    outlook->wants_stacks |= timing->backlog == QUEUE_UNKNOWN && !queue->pool->tentative &&
                             timing->stalled && timing->stalled_ms >= scene->stall_ms;
}

/* Most of them have lately woken only to wait again, and it takes more than one such try to tell a
 * loop from one long poll after another. */
static bool seems_to_retry(const struct queue *crowd, int64_t stall_ms)
{
    size_t retrying = 0;
    FOR_EACH(member, crowd->members, crowd->is_kept_waiting ? 0 : crowd->count)
        retrying += (*member)->still_ms + stall_ms / 4 < (*member)->stayed_ms &&
                    (*member)->stayed_ms < TREND_STALLS * stall_ms;
    return 2 * retrying > crowd->count;
}

static void note_service(struct outlook *outlook, struct scene *scene,
                         const struct service *service)
{
    int64_t stall_ms = scene->stall_ms;
    const struct waiting_clients *total = &service->total;
    const struct host *host = *service->hosts;
    bool are_waiting =
        total->unanswered && (total->longest_unanswered_ms < 0 ||
                              total->longest_unanswered_ms >= clients_notable_ms(stall_ms));
    if (host->facts->is_witness)
        return;
    outlook->is_curious |= total->unsure > 1 && scene->round->is_asked;
    outlook->is_curious |= total->unanswered > 1 && (total->longest_unanswered_ms < 0 ||
                                                     total->longest_unanswered_ms >= stall_ms / 2);
    bool is_crowded = service->crowd && service->crowd->count >= LEAST_PILE;
    /* Threads that this look could not place may turn out to be a crowd. */
    bool may_be_crowded = host->facts->doubt && total->unanswered >= LEAST_PILE;
    outlook->has_crowd |=
        (is_crowded || may_be_crowded) && total->longest_unanswered_ms >= stall_ms / 2;
    outlook->is_undecided |=
        is_crowded && scene->round->is_asked && seems_to_retry(service->crowd, stall_ms);
    /* It takes the stall time to tell long polls from clients that pile up or give up. */
    outlook->is_undecided |= (are_waiting || total->unread || total->unsure > 1 || total->gave_up ||
                              total->turned_away) &&
                             scene->round->is_asked && !service->has_trend;
    outlook->is_undecided |= service->may_have_trend;
    /* Only a helper itself can show whether it is at work on a request. */
    for (const struct link *link = host->facts->links; link; link = link->next)
        if (link->is_quiet && !link->listener && link->peer_count && !service->answered)
            tie_add(scene, &outlook->ties, host->facts->pid, *link->peers);
    if (!service->complaint || host->finding)
        return;
    outlook->is_undecided |= service->complaint_ms < (TREND_STALLS + 1) * stall_ms;
    if (service->complaint_ms >= stall_ms / 2 && service->complaint_ms < stall_ms)
        be_unsure(outlook, scene, host, "clients have begun to go unserved", "");
}

/* A link may have several processes at its end, its own among them. If every one of those waits for
 * something in turn, the first stands for them. */
static const struct waiter *next_in_line(const struct waiter *waiter)
{
    const struct want *want = want_of(waiter);
    if (!want || !want->link || want->may_be_met)
        return blocker_of(waiter);
    const struct waiter *next = NULL;
    for (const struct edge *edge = want->node.needs; edge; edge = edge->next) {
        const struct waiter *other = waiter_at(edge->node);
        if (!other || !want_of(other))
            return NULL;
        next = other->host != waiter->host ? other : next;
    }
    return next;
}

static bool is_on_cycle(const struct waiter *waiter)
{
    enum { LONGEST_CYCLE = 64 };
    const struct waiter *other = next_in_line(waiter);
    for (int length = 0; other && other != waiter && length < LONGEST_CYCLE; length++)
        other = next_in_line(other);
    return other == waiter;
}

static void note_waiter(struct outlook *outlook, struct scene *scene, const struct waiter *waiter)
{
    const struct want *want = want_of(waiter);
    /* It was blocked, and is awake with nothing to show for it. The next look tells which it is. */
    outlook->is_undecided |= scene->round->is_asked && waiter->pool && !is_held(waiter) &&
                             waiter->stayed_ms && waiter->stayed_ms < scene->stall_ms;
    outlook->is_undecided |=
        holds_up_a_line(scene, waiter, MIN(waiter->still_ms, scene->stall_ms) / 2) &&
        !holds_up_a_line(scene, waiter, scene->stall_ms) && waiter->still_ms > 0;
    if (!want || !want->node.needs)
        return;
    /* Those that are watched anyway stay together, to see whether their waits close a cycle. */
    const struct waiter *next = want->link ? next_in_line(waiter) : NULL;
    for (const struct edge *edge = next && next_in_line(next) ? want->node.needs : NULL; edge;
         edge = edge->next)
        tie_add(scene, &outlook->ties, waiter->host->facts->pid,
                waiter_at(edge->node)->host->facts->pid);
    const struct wait *wait = &waiter->thread->wait;
    bool lasts = !wait->expires || (wait->repeats && !want->inferred_from);
    bool may_cycle = is_on_cycle(waiter) && lasts;
    if (may_cycle && waiter->still_ms < scene->stall_ms)
        outlook->is_undecided = outlook->is_troubled = true;
    const struct timing *pool = waiter->pool ? &waiter->pool->timing : NULL;
    bool has_just_stalled = pool && pool->stalled && pool->stalled_ms < PROOF_QUIET_MS;
    outlook->expects_proof |= !want->inferred_from && waiter->still_ms < PROOF_QUIET_MS &&
                              (blocker_of(waiter) ? may_cycle : has_just_stalled);
}

/* A process that can do nothing until its output is read may be waited for by the reader. */
static void tie_readers(struct outlook *outlook, struct scene *scene, const struct host *host)
{
    const struct wait *wait = host->way_out ? &host->way_out->thread->wait : NULL;
    if (wait && wait->kind == WAIT_WRITE && scene->round->is_asked)
        FOR_EACH(reader, wait->link->peers, wait->link->peer_count)
            tie_add(scene, &outlook->ties, host->facts->pid, *reader);
}

static void note_host(struct outlook *outlook, struct scene *scene, const struct host *host)
{
    const struct snapshot *facts = host->facts;
    outlook->nothing_can_move &= is_stuck(&host->node, TRUST_INFERENCE);
    FOR_EACH(waiter, host->waiters, host->count)
        note_waiter(outlook, scene, waiter);
    if (facts->is_witness)
        return;
    tie_readers(outlook, scene, host);
    bool computes = false;
    FOR_EACH(thread, facts->threads, facts->thread_count)
        computes |= thread->computes;
    outlook->lacks_coroutines |= facts->has_unread_coroutines;
    outlook->is_curious |= facts->has_unread_coroutines && !computes;
    bool turns_on_polls = standstill_turns_on_polls(host);
    outlook->is_curious |= turns_on_polls;
    if (standstill_is_a_hang(host)) {
        bool is_young = host->standstill.ms < scene->stall_ms;
        outlook->is_undecided |= is_young;
        outlook->has_standstill |= !is_young;
        outlook->is_troubled |= facts->coroutine_count > 0 || turns_on_polls || !is_young;
        /* Only a runtime's stacks can show why all of its threads have stopped. */
        outlook->wants_stacks |= host->standstill.ms >= scene->stall_ms / 2;
    }
    if (facts->doubt) {
        outlook->has_doubt = true;
        be_unsure(outlook, scene, host, "", facts->doubt);
    }
}

struct outlook outlook_of(struct scene *scene)
{
    struct outlook outlook = {.youngest_stall_ms = -1, .nothing_can_move = true};
    FOR_EACH(host, scene->hosts, scene->host_count)
        note_host(&outlook, scene, host);
    for (struct queue *queue = scene->queues; queue; queue = queue->next)
        note_queue(&outlook, scene, queue);
    for (const struct service *service = scene->services; service; service = service->next)
        note_service(&outlook, scene, service);
    return outlook;
}
