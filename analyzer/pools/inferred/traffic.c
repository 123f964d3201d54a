#include "pools/inferred/traffic.h"

#include "pools/inferred/families.h"
#include "pools/recorded/workers.h"

#include <utlist.h>

/* So many events may lie between a lock and the wait that it leads to. */
enum { NEXT_FEW = 3 };

static struct queue *queue_of(const struct resident *resident, const struct tally *tally)
{
    const struct resource *resource = resident_resource(resident, tally);
    return resource ? resource->queue : NULL;
}

static bool is_at_home(const struct resident *resident, const struct tally *tally)
{
    return resident->home && resident_resource(resident, tally) == resident->home->resource;
}

/* Tasks run deeper in the stack than the loop that takes them. */
static bool is_in_loop(const struct resident *resident, const struct tally *tally)
{
    if (!is_at_home(resident, tally))
        return false;
    if (tally->event != EVENT_LOCK)
        return is_wait(tally->event);
    return tally->depth <= resident->home->head->depth || is_idle_lock(resident->home, tally);
}

static const struct tally *latest_visit(const struct resident *resident,
                                        const struct resource *resource)
{
    const struct tally *latest = NULL;
    FOR_EACH_TALLY(tally, resident->history)
    if (resident_resource(resident, tally) == resource &&
        (!latest || tally->site.last > latest->site.last))
        latest = tally;
    return latest;
}

/* In a pool with a reactor, one worker looks for work in epoll while the others use the condvar. */
static bool is_reactor_wait(const struct resident *resident, const struct tally *wait)
{
    if (wait->event != EVENT_POLL || !wait->object || resident->home->head->event != EVENT_LOCK)
        return false;
    const struct tally *lock = latest_visit(resident, resident->home->resource);
    bool follows_submit = !is_in_loop(resident, lock) && lock->site.first < wait->site.first;
    return wait->site.last - lock->site.last <= NEXT_FEW && !follows_submit;
}

static bool is_idle(const struct resident *resident)
{
    const struct history *history = resident->history;
    const struct contact *home = resident->home;
    const struct tally *wait = history_wait(history), *lock = history_wait_lock(history);
    if (lock && is_at_home(resident, lock))
        return is_idle_lock(home, lock);
    /* Whatever came before its first task is part of its loop, as is a lock around accept(). */
    const struct tally *latest = history_latest(history);
    if (latest && latest->site.first < home->head->site.first)
        return true;
    return wait &&
           (wait == home->idle || is_at_home(resident, wait) || is_reactor_wait(resident, wait));
}

/* The loop's first lock counts its rounds, unless it is left behind for another. */
static uint32_t count_takes(const struct resident *resident, bool idle)
{
    const struct tally *head = resident->home->head, *latest = history_latest(resident->history);
    uint32_t takes = 0;
    FOR_EACH_TALLY(tally, resident->history)
    if (is_in_loop(resident, tally) &&
        (tally == head || head->event != EVENT_LOCK || head->site.last < tally->site.first))
        takes += tally->site.count - tally->site.fruitless;
    bool awaits_take = idle && latest && latest->site.first >= head->site.first;
    return takes - (awaits_take && takes);
}

static void enrol_worker(struct census *census, const struct resident *resident,
                         struct muster *muster)
{
    struct worker *worker = ARENA_NEW(&census->arena, struct worker);
    worker->resident = resident;
    LL_PREPEND(muster->workers, worker);
    muster->worker_count++;
    muster->idle_count += resident->history->idle;
    muster->traffic.has_idle |= resident->history->idle;
}

static void measure_worker(struct census *census, const struct journal *journal,
                           const struct resident *resident)
{
    struct history *history = resident->history;
    struct queue *queue = resident->home->resource->queue;
    struct traffic *traffic = &queue->muster.traffic;
    if (history->home != queue->id || !queue->books.entered)
        history->takes = history->rests = 0;
    history->home = queue->id;
    history->idle = history->alive && is_idle(resident);

    uint32_t takes = count_takes(resident, history->idle), rests = 0;
    FOR_EACH_TALLY(tally, history)
    {
        tally->idles = is_in_loop(resident, tally) || tally == resident->home->idle;
        if (tally->idles) {
            history->task_began = MAX(history->task_began, tally->site.last);
            traffic->visited |= tally->new_calls != 0;
            rests += tally->event == EVENT_LOCK ? tally->site.waits : 0;
        }
        queue->books.loose |= tally == history_wait(history) && is_reactor_wait(resident, tally);
    }
    /* A lock is counted before it is known whether it finds a task; only that can be taken back. */
    int32_t new_takes = (int32_t)(takes - history->takes);
    traffic->takes += history->idle ? new_takes : MAX(new_takes, 0);
    traffic->emptied |= rests != history->rests;
    traffic->left |= !history->alive && history->last_change == journal->glances;
    history->rounds += new_takes > 0 && takes > 1;
    history->takes = takes;
    history->rests = rests;

    queue->muster.described |= history->slot->assignment.pool != 0;
    if (history->alive)
        enrol_worker(census, resident, &queue->muster);
}

static bool is_doorbell(const struct census *census, const struct resource *resource,
                        object_tag tag)
{
    const struct bell *bell = tag ? census_bell(census, tag) : NULL;
    if (!bell || bell->idled)
        return bell != NULL;
    /* No worker has ever waited: it is the condvar that nobody else waits on either. */
    return !resource->takers->idle && bell->mutex && !bell->awaited &&
           bell->tag != resource->takers->rings;
}

/* Where one condvar serves for everything, a worker wakes all after each task too. */
static bool announces_completion(const struct resident *resident, const struct tally *tally)
{
    const struct history *history = resident->history;
    return is_at_home(resident, tally) && tally->site.signalled & TAG_BROADCAST &&
           history->task_began - tally->site.last <= NEXT_FEW;
}

static bool rings_doorbell(const struct census *census, const struct resident *resident,
                           const struct tally *tally)
{
    const struct resource *resource = resident_resource(resident, tally);
    if (tally->event != EVENT_LOCK)
        return tally->event == EVENT_POST;
    return !is_in_loop(resident, tally) && !announces_completion(resident, tally) &&
           (is_doorbell(census, resource, tally->site.signalled) ||
            is_doorbell(census, resource, tally->site.rang));
}

/* A submit may wake a worker only if one is idle, so another thread's word is taken for it. */
static bool is_known_submit(const struct muster *muster, const struct tally *tally)
{
    bool callers_tell = tally->caller != muster->resource->takers->head->caller;
    FOR_EACH(known, muster->submit_sites, SUBMIT_SITES)
        if (*known && (*known)->caller == tally->caller &&
            (callers_tell || (*known)->depth == tally->depth))
            return true;
    return false;
}

static void note_submit_site(struct muster *muster, const struct tally *tally)
{
    FOR_EACH(known, muster->submit_sites, SUBMIT_SITES)
        if (!*known || same_place(*known, tally)) {
            *known = tally;
            return;
        }
}

/* A pool is shut down with one broadcast or a last task for each worker, and then joined. */
static int64_t count_dismissals(const struct resident *resident, const struct muster *muster,
                                const struct tally *submit)
{
    if (is_at_home(resident, submit) || submit != latest_visit(resident, muster->resource))
        return 0;
    const struct tally *wait = history_wait(resident->history);
    uint64_t workers = muster->resource->takers->size;
    if (wait && wait->event == EVENT_JOIN && wait->site.last - submit->site.last <= 2 * workers)
        return MIN(submit->site.count, workers);
    return submit->site.count == 1 && submit->site.signalled & TAG_BROADCAST;
}

static void count_submits(const struct census *census, const struct resident *resident,
                          struct queue *queue, struct tally *tally)
{
    struct muster *muster = &queue->muster;
    const struct site *site = &tally->site;
    bool opening = !queue->books.entered;
    bool by_signals = site->signalled && (queue->books.signals_always ||
                                          resident_part(resident, tally) != muster->resource);
    tally->feeds = queue->id;
    muster->traffic.submits += by_signals ? (opening ? site->signals : tally->new_signals)
                                          : (opening ? site->count : tally->new_calls);
    muster->traffic.rung |= tally->new_signals && !(site->signalled & TAG_BROADCAST);
    muster->signals |= !(site->signalled & TAG_BROADCAST);
    muster->hushes |= site->signals + 1 < site->count;
    muster->dismissals += count_dismissals(resident, muster, tally);
    if (site->signalled && is_at_home(resident, tally))
        queue->books.loose |= census_bell(census, site->signalled)->shared;
}

static void raise_doubt(struct census *census, const struct resident *resident, struct queue *queue,
                        struct tally *tally)
{
    const struct resource *part = resident_part(resident, tally);
    const struct site *site = &tally->site;
    bool by_worker = is_at_home(resident, tally);
    bool guards_tasks =
        part == queue->muster.resource ||
        (by_worker ? part == resident_part(resident, resident->home->head) : part->probed);
    bool only_waits = site->waited && !census_bell(census, site->waited)->idled;
    if (!guards_tasks || only_waits ||
        (part != queue->muster.resource && is_doorbell(census, part->parent, site->woke_later)))
        return;
    if (by_worker && !site->signalled && !site->waited)
        tally->may_feed = queue->id;

    struct doubt *doubt = ARENA_NEW(&census->arena, struct doubt);
    /* Once a task, a worker's lock is bookkeeping; more often, it may be running tasks in turn. */
    *doubt = (struct doubt){tally, resident->history,
                            .presumed_harmless = by_worker && !site->waited &&
                                                 site->count <= resident->history->takes};
    LL_PREPEND(queue->muster.doubts, doubt);
}

static void measure_visits(struct census *census, const struct resident *resident)
{
    FOR_EACH_TALLY(tally, resident->history)
    {
        struct queue *queue = queue_of(resident, tally);
        tally->feeds = tally->may_feed = 0;
        if (!queue || is_in_loop(resident, tally) || is_wait(tally->event))
            continue;
        bool silent = !tally->site.signalled && !tally->site.woke_later;
        if (rings_doorbell(census, resident, tally) ||
            (silent && is_known_submit(&queue->muster, tally)))
            count_submits(census, resident, queue, tally);
        else if (!announces_completion(resident, tally))
            raise_doubt(census, resident, queue, tally);
    }
}

static void sum_up_worker(const struct resident *resident)
{
    struct history *history = resident->history;
    struct queue *queue = resident->home->resource->queue;
    uint32_t submits = 0;
    FOR_EACH_TALLY(tally, history)
    {
        bool is_current = tally->site.last > history->task_began && history->alive;
        queue->muster.expects |= is_current && (tally_feeds(tally) || tally->may_feed);
        if (tally->feeds != queue->id)
            continue;
        submits += tally->site.count;
        /* It is turned away again and again, and so does the work itself. */
        history->rounds += tally->new_calls && tally->site.count > tally->new_calls;
    }
    queue->muster.returns += history->takes ? history->takes - 1 : 0;
    queue->muster.keeps |= history->takes - submits > 1;
    if (history->alive)
        queue->muster.progress += history_progress(history);
}

void traffic_measure(struct census *census, const struct journal *journal)
{
    const struct resident *resident;
    LL_FOREACH(census->residents, resident) {
        resident->history->task_began = 0;
        if (resident->home)
            measure_worker(census, journal, resident);
        else
            resident->history->home = 0;
        FOR_EACH_TALLY(tally, resident->history)
        if (queue_of(resident, tally) && rings_doorbell(census, resident, tally))
            note_submit_site(&queue_of(resident, tally)->muster, tally);
    }
    LL_FOREACH(census->residents, resident)
        measure_visits(census, resident);
    LL_FOREACH(census->residents, resident)
        if (resident->home)
            sum_up_worker(resident);
}
