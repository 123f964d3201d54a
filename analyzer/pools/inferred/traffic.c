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

/* What a reactor has found in epoll goes into the queue, from which it then takes. */
static bool follows_reactor(const struct resident *resident, const struct tally *lock)
{
    const struct tally *head = resident->home->head;
    for (const struct tally *wait = lock - 1; wait > head && lock - wait < NEXT_FEW; wait--)
        if (wait->event == EVENT_POLL && wait->object)
            return lock->site.first - wait->site.first <= NEXT_FEW;
    return false;
}

/* Tasks run deeper in the stack than the loop that takes them. */
static bool is_in_loop(const struct resident *resident, const struct tally *tally)
{
    if (!is_at_home(resident, tally) || tally < resident->home->head)
        return false;
    if (tally->event != EVENT_LOCK)
        return is_wait(tally->event);
    return tally->depth <= resident->home->head->depth || is_idle_lock(resident->home, tally) ||
           follows_reactor(resident, tally);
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
        return is_idle_lock(home, lock) || same_place(wait, home->resource->takers->idle_wait);
    /* Whatever came before its first task is part of its loop, as is a lock around accept(). */
    const struct tally *latest = history_latest(history);
    if (latest && latest->site.first < home->head->site.first)
        return true;
    return wait &&
           (wait == home->idle || is_at_home(resident, wait) || is_reactor_wait(resident, wait));
}

static int64_t fruitful_calls(const struct tally *tally, bool ever)
{
    return ever ? (int64_t)(tally->site.count - tally->site.fruitless)
                : (int32_t)(tally->new_calls - tally->new_fruitless);
}

/* The most frequent lock in the loop counts its rounds. A loop that starts with a lock of its own,
 * and takes again at its end, has one more. */
static int64_t count_rounds(const struct resident *resident, bool ever)
{
    const struct tally *head = resident->home->head, *most = head;
    int64_t sum = 0;
    FOR_EACH_TALLY(tally, resident->history)
    {
        bool in_loop = is_in_loop(resident, tally);
        sum += in_loop ? fruitful_calls(tally, ever) : 0;
        bool competes = tally->site.count > 1
                            ? in_loop || (tally < head && was_created(resident->history) &&
                                          !is_at_home(resident, tally))
                            : in_loop && tally->object == head->object;
        if (tally->event == EVENT_LOCK && competes &&
            fruitful_calls(tally, ever) >= MAX(fruitful_calls(most, ever), 1))
            most = tally;
    }
    if (head->event != EVENT_LOCK)
        return sum;
    return fruitful_calls(most, ever) +
           (head->site.last < most->site.first ? fruitful_calls(head, ever) : 0);
}

/* A lock is counted before it is known whether it finds a task; only that can be taken back. */
static int64_t count_new_takes(const struct resident *resident, bool ever)
{
    struct history *history = resident->history;
    const struct tally *latest = history_latest(history);
    bool awaited = history->awaits_take && !ever;
    history->awaits_take =
        history->idle && latest && latest->site.first >= resident->home->head->site.first;
    int64_t takes = count_rounds(resident, ever) + awaited - history->awaits_take;
    return history->idle ? takes : MAX(takes, 0);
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
    bool is_new = history->home != queue->id || !queue->books.entered;
    if (is_new)
        history->takes = history->rests = 0;
    history->home = queue->id;
    history->idle = history->alive && is_idle(resident);

    uint32_t rests = 0;
    FOR_EACH_TALLY(tally, history)
    {
        tally->idles = is_in_loop(resident, tally) || tally == resident->home->idle;
        if (tally->idles) {
            history->task_began = MAX(history->task_began, tally->site.last);
            history->task_glance = MAX(history->task_glance, tally->glance);
            traffic->visited |= tally->new_calls != 0;
            rests += tally->event == EVENT_LOCK ? tally->site.waits : 0;
        }
        /* Tasks that come from a reactor, or are taken under a task's own lock, go uncounted. */
        bool rests_in_task = !tally->idles && tally->site.waited && is_at_home(resident, tally) &&
                             census_bell(census, tally->site.waited)->idled;
        queue->books.loose |=
            rests_in_task || (tally == history_wait(history) && is_reactor_wait(resident, tally));
    }
    int64_t takes = count_new_takes(resident, is_new);
    traffic->takes += takes;
    traffic->rests += MAX((int32_t)(rests - history->rests), 0);
    traffic->left |= !history->alive && history->last_change == journal->glances;
    history->takes += takes;
    history->rounds += takes > 0 && history->takes > 1;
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

/* Where every lock goes through one wrapper, as without optimisation, unlike calls share a site. */
static bool is_through_wrapper(const struct muster *muster, const struct tally *tally)
{
    return tally->caller == muster->resource->takers->head->caller;
}

/* A submit may wake a worker only if one is idle, so another thread's word is taken for it. */
static bool is_known_submit(const struct queue *queue, const struct tally *tally)
{
    FOR_EACH(caller, queue->named_submits, queue->named_count)
        if (*caller == tally->caller)
            return true;
    FOR_EACH(known, queue->muster.submit_sites, SUBMIT_SITES)
        if (*known && (*known)->caller == tally->caller)
            return !is_through_wrapper(&queue->muster, tally);
    return false;
}

static void note_submit_site(struct muster *muster, const struct tally *tally)
{
    muster->signals |= !(tally->site.signalled & TAG_BROADCAST);
    FOR_EACH(known, muster->submit_sites, SUBMIT_SITES)
        if (!*known || (*known)->caller == tally->caller) {
            *known = tally;
            return;
        }
}

/* A pool may be shut down with a last task or signal for each worker. */
static void note_dismissal(const struct resident *resident, struct muster *muster,
                           const struct tally *submit)
{
    uint64_t workers = muster->resource->takers->size;
    if (is_at_home(resident, submit) || submit != latest_visit(resident, muster->resource))
        return;
    const struct tally *wait = history_wait(resident->history);
    if (wait && wait->event == EVENT_JOIN && wait->site.last - submit->site.last <= 2 * workers)
        muster->dismissals += (int64_t)MIN(submit->site.count, workers);
    else if (submit->site.count <= workers)
        muster->last_words = submit;
}

static void count_submits(const struct census *census, const struct resident *resident,
                          struct queue *queue, struct tally *tally)
{
    struct muster *muster = &queue->muster;
    const struct site *site = &tally->site;
    bool opening = !queue->books.entered;
    bool by_signals = tally->event == EVENT_LOCK && (site->signalled || !site->rang) &&
                      (queue->books.signals_always ||
                       (is_through_wrapper(muster, tally) && !queue->owns_wrapper) ||
                       resident_part(resident, tally) != muster->resource);
    tally->feeds = queue->id;
    /* A broadcast may as well resize the pool, resume it or shut it down. */
    if (site->signalled & TAG_BROADCAST && (muster->signals || site->count == 1)) {
        queue->books.written_off |= opening || tally->new_calls;
        return;
    }
    int64_t calls = opening ? site->count : tally->new_calls;
    int64_t signals = opening ? site->signals : tally->new_signals;
    muster->traffic.submits += by_signals ? signals : calls;
    muster->traffic.silent += by_signals ? 0 : MAX(calls - signals, 0);
    muster->traffic.rung |= signals && !(site->signalled & TAG_BROADCAST);

    const struct slot *eldest = muster->resource->takers->eldest->slot;
    muster->fed_live |=
        resident->history->tid != eldest->creator_tid || site->last > eldest->creator_seq;
    muster->hushes |= site->signals + 1 < site->count;
    note_dismissal(resident, muster, tally);
    muster->turned_away += !by_signals && tally == history_wait_lock(resident->history);
    if (site->signalled && is_at_home(resident, tally))
        queue->books.loose |= census_bell(census, site->signalled)->shared;
}

/* Where the condvar has a mutex of its own, a submit that wakes nobody takes only the queue's. */
static void count_quiet_submits(const struct resident *resident, struct queue *queue,
                                struct tally *prelude)
{
    const struct tally *next = prelude + 1;
    if (next == resident->history->tallies + resident->history->tally_count ||
        next->site.signalled != prelude->site.woke_later || next->site.signalled & TAG_BROADCAST ||
        !resident_part(resident, prelude)->probed || is_in_loop(resident, prelude))
        return;
    /* One call may be caught between its two locks. */
    uint32_t quiet = prelude->site.count - MIN(next->site.count + 1, prelude->site.count);
    uint32_t known = queue->books.entered ? prelude->quiet_calls : 0;
    queue->muster.traffic.submits += quiet > known ? quiet - known : 0;
    prelude->quiet_calls = MAX(quiet, known);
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
    if (!guards_tasks || only_waits)
        return;
    if (!site->signalled && !site->waited)
        tally->may_feed = queue->id;

    struct doubt *doubt = ARENA_NEW(&census->arena, struct doubt);
    /* Once a task, a worker's lock is bookkeeping; more often, it may be running tasks in turn. */
    *doubt = (struct doubt){tally, resident->history,
                            .presumed_harmless = by_worker && !site->waited &&
                                                 site->count <= resident->history->takes};
    LL_PREPEND(queue->muster.doubts, doubt);
    queue->muster.silent_calls += tally->may_feed ? site->count : 0;
}

static void measure_visits(struct census *census, const struct resident *resident)
{
    FOR_EACH_TALLY(tally, resident->history)
    {
        struct queue *queue = queue_of(resident, tally);
        tally->feeds = tally->may_feed = 0;
        if (!queue || is_in_loop(resident, tally) || is_wait(tally->event))
            continue;
        bool is_prelude = resident_part(resident, tally) != queue->muster.resource &&
                          is_doorbell(census, queue->muster.resource, tally->site.woke_later);
        bool silent = !tally->site.signalled && !is_prelude;
        if (rings_doorbell(census, resident, tally) || (silent && is_known_submit(queue, tally)))
            count_submits(census, resident, queue, tally);
        else if (is_prelude)
            count_quiet_submits(resident, queue, tally);
        else if (!announces_completion(resident, tally))
            raise_doubt(census, resident, queue, tally);
    }
}

static void sum_up_worker(const struct resident *resident)
{
    struct history *history = resident->history;
    struct queue *queue = resident->home->resource->queue;
    uint32_t submits = 0;
    bool holds = !history->idle;
    FOR_EACH_TALLY(tally, history)
    {
        bool is_current = tally->site.last > history->task_began && history->alive;
        queue->muster.expects |= is_current && (tally_feeds(tally) || tally->may_feed);
        if (tally->feeds != queue->id)
            continue;
        submits += tally->site.count;
        holds &= tally->site.last < history->task_began;
        /* It is turned away again and again, and so does the work itself. */
        history->rounds += tally->new_calls && tally->site.count > tally->new_calls;
    }
    queue->muster.returns += history->takes ? history->takes - 1 : 0;
    queue->muster.keeps |= history->takes != submits + holds;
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
