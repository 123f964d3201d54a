#include "pools/inferred/traffic.h"

#include "pools/inferred/loop.h"
#include "threads/recorded_waits.h"

#include <utlist.h>

static struct queue *queue_of(const struct resident *resident, const struct tally *tally)
{
    const struct shared_object *resource = resident_resource(resident, tally);
    return resource ? resource->queue : NULL;
}

static bool is_doorbell(const struct census *census, const struct shared_object *resource,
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
    const struct thread_record *recorded = resident->recorded;
    return is_at_home(resident, tally) && tally->site.signalled & TAG_BROADCAST &&
           recorded->task_began - tally->site.last <= NEXT_FEW;
}

static bool rings_doorbell(const struct census *census, const struct resident *resident,
                           const struct tally *tally)
{
    const struct shared_object *resource = resident_resource(resident, tally);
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
    const struct tally *wait = thread_record_wait(resident->recorded);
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
    *(by_signals ? &muster->traffic.refused : &muster->traffic.silent) += MAX(calls - signals, 0);
    muster->traffic.rung |= signals && !(site->signalled & TAG_BROADCAST);

    const struct slot *eldest = muster->resource->takers->eldest->slot;
    muster->fed_live |=
        resident->recorded->tid != eldest->creator_tid || site->last > eldest->creator_seq;
    muster->hushes |= site->signals + 1 < site->count;
    note_dismissal(resident, muster, tally);
    muster->turned_away += !by_signals && tally == thread_record_wait_lock(resident->recorded);
    if (site->signalled && is_at_home(resident, tally))
        queue->books.loose |= census_bell(census, site->signalled)->shared;
}

/* Where the condvar has a mutex of its own, a submit that wakes nobody takes only the queue's. */
static void count_quiet_submits(const struct resident *resident, struct queue *queue,
                                struct tally *prelude)
{
    const struct tally *next = prelude + 1;
    if (next == resident->recorded->tallies + resident->recorded->tally_count ||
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
    const struct shared_object *part = resident_part(resident, tally);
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
    *doubt = (struct doubt){tally, resident->recorded,
                            .presumed_harmless = by_worker && !site->waited &&
                                                 site->count <= resident->recorded->takes};
    LL_PREPEND(queue->muster.doubts, doubt);
    queue->muster.silent_calls += tally->may_feed ? site->count : 0;
}

static void measure_visits(struct census *census, const struct resident *resident)
{
    FOR_EACH_TALLY(tally, resident->recorded) {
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

static bool was_started_by_submit(const struct record_cache *records,
                                  const struct thread_record *worker)
{
    const struct thread_record *creator = record_cache_find(records, worker->slot->creator_tid);
    uint64_t seq = worker->slot->creator_seq;
    for (size_t i = 0; creator && i < creator->tally_count; i++) {
        const struct tally *submit = &creator->tallies[i];
        if (submit->feeds == worker->home && submit->site.first <= seq && seq <= submit->site.last)
            return true;
    }
    return false;
}

static void sum_up_worker(const struct record_cache *records, const struct resident *resident)
{
    struct thread_record *recorded = resident->recorded;
    struct queue *queue = resident->home->resource->queue;
    uint32_t submits = 0;
    bool holds = !recorded->idle;
    FOR_EACH_TALLY(tally, recorded) {
        bool is_current = tally->site.last > recorded->task_began && recorded->alive;
        queue->muster.expects |= is_current && (tally_feeds(tally) || tally->may_feed);
        if (tally->feeds != queue->id)
            continue;
        submits += tally->site.count;
        holds &= tally->site.last < recorded->task_began;
        /* It is turned away again and again, and so does the work itself. */
        recorded->rounds += tally->new_calls && tally->site.count > tally->new_calls;
    }
    queue->muster.traffic.spawns += resident->is_new && was_started_by_submit(records, recorded);
    queue->muster.returns += recorded->takes ? recorded->takes - 1 : 0;
    queue->muster.keeps |= recorded->takes != submits + holds;
    if (recorded->alive)
        queue->muster.progress += thread_record_progress(recorded);
}

void traffic_measure(struct census *census, const struct record_cache *records)
{
    struct resident *resident;
    LL_FOREACH(census->residents, resident) {
        resident->recorded->task_began = 0;
        if (resident->home)
            measure_worker(census, records, resident);
        else
            resident->recorded->home = 0;
        FOR_EACH_TALLY(tally, resident->recorded)
            if (queue_of(resident, tally) && rings_doorbell(census, resident, tally))
                note_submit_site(&queue_of(resident, tally)->muster, tally);
    }
    LL_FOREACH(census->residents, resident)
        measure_visits(census, resident);
    LL_FOREACH(census->residents, resident)
        if (resident->home)
            sum_up_worker(records, resident);
}
