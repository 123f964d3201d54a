#include "pools/inferred/loop.h"

#include "pools/inferred/families.h"

#include <utlist.h>

bool is_at_home(const struct resident *resident, const struct tally *tally)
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

bool is_in_loop(const struct resident *resident, const struct tally *tally)
{
    if (!is_at_home(resident, tally) || tally < resident->home->head)
        return false;
    if (tally->event != EVENT_LOCK)
        return is_wait(tally->event);
    return tally->depth <= resident->home->head->depth || is_idle_lock(resident->home, tally) ||
           follows_reactor(resident, tally);
}

const struct tally *latest_visit(const struct resident *resident,
                                 const struct shared_object *resource)
{
    const struct tally *latest = NULL;
    FOR_EACH_TALLY(tally, resident->recorded)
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
    const struct thread_record *recorded = resident->recorded;
    const struct contact *home = resident->home;
    const struct tally *wait = thread_record_wait(recorded),
                       *lock = thread_record_wait_lock(recorded);
    if (lock && is_at_home(resident, lock))
        return is_idle_lock(home, lock) || same_place(wait, home->resource->takers->idle_wait);
    /* Whatever came before its first task is part of its loop, as is a lock around accept(). */
    const struct tally *latest = thread_record_latest(recorded);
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
    FOR_EACH_TALLY(tally, resident->recorded) {
        bool in_loop = is_in_loop(resident, tally);
        sum += in_loop ? fruitful_calls(tally, ever) : 0;
        bool competes = tally->site.count > 1
                            ? in_loop || (tally < head && was_created(resident->recorded) &&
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
    struct thread_record *recorded = resident->recorded;
    const struct tally *latest = thread_record_latest(recorded);
    bool awaited = recorded->awaits_take && !ever;
    recorded->awaits_take =
        recorded->idle && latest && latest->site.first >= resident->home->head->site.first;
    int64_t takes = count_rounds(resident, ever) + awaited - recorded->awaits_take;
    return recorded->idle ? takes : MAX(takes, 0);
}

static void enrol_worker(struct census *census, const struct resident *resident,
                         struct muster *muster)
{
    struct worker *worker = ARENA_NEW(&census->arena, struct worker);
    worker->resident = resident;
    LL_PREPEND(muster->workers, worker);
    muster->worker_count++;
    muster->idle_count += resident->recorded->idle;
    muster->traffic.has_idle |= resident->recorded->idle;
}

void measure_worker(struct census *census, const struct record_cache *records,
                    struct resident *resident)
{
    struct thread_record *recorded = resident->recorded;
    struct queue *queue = resident->home->resource->queue;
    struct traffic *traffic = &queue->muster.traffic;
    resident->is_new = recorded->home != queue->id || !queue->books.entered;
    if (resident->is_new)
        recorded->takes = recorded->rests = 0;
    recorded->home = queue->id;
    recorded->idle = recorded->alive && is_idle(resident);

    uint32_t rests = 0;
    FOR_EACH_TALLY(tally, recorded) {
        tally->idles = is_in_loop(resident, tally) || tally == resident->home->idle;
        if (tally->idles) {
            recorded->task_began = MAX(recorded->task_began, tally->site.last);

            traffic->visited |= tally->new_calls != 0;
            rests += tally->event == EVENT_LOCK ? tally->site.waits : 0;
        }
        /* Tasks that come from a reactor, or are taken under a task's own lock, go uncounted. */
        bool rests_in_task = !tally->idles && tally->site.waited && is_at_home(resident, tally) &&
                             census_bell(census, tally->site.waited)->idled;
        queue->books.loose |= rests_in_task || (tally == thread_record_wait(recorded) &&
                                                is_reactor_wait(resident, tally));
    }
    int64_t takes = count_new_takes(resident, resident->is_new);
    traffic->takes += takes;
    recorded->task_glance = takes > 0 ? records->glances : recorded->task_glance;
    traffic->rests += MAX((int32_t)(rests - recorded->rests), 0);
    traffic->left |= !recorded->alive && recorded->last_change == records->glances;
    recorded->takes += takes;
    recorded->rounds += takes > 0 && recorded->takes > 1;
    recorded->rests = rests;

    queue->muster.described |= recorded->slot->assignment.pool != 0;
    if (recorded->alive)
        enrol_worker(census, resident, &queue->muster);
}
