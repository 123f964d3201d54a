/* The inference at each glance: keeps the set of queues and their books. */
#include "pools/inferred/inference.h"

#include "base/hash.h"
#include "pools/inferred/families.h"
#include "pools/inferred/traffic.h"

#include <libiberty/libiberty.h>

struct queue *inference_queue(const struct inference *inference, uint64_t id)
{
    struct queue *queue;
    HASH_FIND(hh, inference->queues, &id, sizeof id, queue);
    return queue;
}

static void drop_absent(struct inference *inference, uint64_t census)
{
    struct queue *queue, *next;
    HASH_ITER(hh, inference->queues, queue, next) {
        if (queue->census != census) {
            HASH_DEL(inference->queues, queue);
            free(queue);
        }
    }
}

void inference_deinit(struct inference *inference)
{
    drop_absent(inference, 0);
    if (inference->has_census)
        census_deinit(&inference->census);
}

static void open_queue(struct inference *inference, struct shared_object *resource)
{
    uint64_t id = hash_number(resource->takers->id, resource->subject);
    struct queue *queue = inference_queue(inference, id);
    if (!queue) {
        queue = xcalloc(1, sizeof *queue);
        queue->id = queue->pool_id = id;
        HASH_ADD(hh, inference->queues, id, sizeof id, queue);
    }
    queue->census = inference->records->glances;
    queue->muster = (struct muster){.resource = resource};
    resource->queue = queue;
}

/* Totals from before the first glance hide every time that the queue was emptied in bulk. */
static bool has_unseen_past(const struct inference *inference, const struct queue *queue)
{
    uint64_t rests = 0;
    for (const struct worker *worker = queue->muster.workers; worker; worker = worker->next)
        rests = MAX(rests, worker->resident->recorded->rests);
    return !queue->books.entered && rests > 1 &&
           (inference->records->partial || inference->records->joined_late || queue->named_count);
}

/* A lone consumer is apt to take all that has piled up at once. */
static bool may_have_taken_all(const struct queue *queue)
{
    const struct traffic *traffic = &queue->muster.traffic;
    const struct shared_object *resource = queue->muster.resource;
    bool starts_with_task = !queue->books.takes && !resource->takers->waited_at_once;
    bool was_ready = queue->books.had_idle || starts_with_task;
    return resource->event == EVENT_LOCK && resource->takers->size == 1 &&
           traffic->takes > traffic->rests + was_ready;
}

/* Those that the same thread made later are not in doubt. */
static int64_t submits_before(const struct queue *queue, const struct doubt *doubt)
{
    int64_t later = 0;
    FOR_EACH_TALLY(tally, doubt->recorded)
        if (tally->feeds == queue->id && tally->site.first > doubt->tally->site.last)
            later += tally->site.count;
    return queue->books.submits - later;
}

static void keep_books(struct inference *inference, struct queue *queue)
{
    const struct record_cache *records = inference->records;
    struct muster *muster = &queue->muster;
    bool opening = !queue->books.entered;
    if (queue->books.had_idle)
        queue->emptied = records->glances - 1;
    bool rested = books_at_rest(&queue->books, records->glances) && !muster->traffic.submits;
    muster->traffic.partial = has_unseen_past(inference, queue) || may_have_taken_all(queue) ||
                              (records->lost_threads && muster->traffic.left);
    if (muster->traffic.submits && !queue->books.submits)
        queue->discredited = 0;
    queue->books.unseen_waiters = muster->resource->takers->idle ? 0 : muster->worker_count;
    books_enter(&queue->books, muster->traffic, records->glances);

    for (const struct doubt *doubt = muster->doubts; doubt; doubt = doubt->next) {
        struct tally *tally = doubt->tally;
        if (tally->new_calls || opening)
            tally->submits_before = submits_before(queue, doubt);
        tally->polls |= rested && tally->new_calls && tally->site.count > tally->new_calls;
    }
    queue->upstream |= muster->resource->takers->rings && !muster->submit_sites[0] &&
                       !muster->doubts && muster->resource->event == EVENT_LOCK;
    if (muster->traffic.has_idle)
        queue->emptied = records->glances;
    if (muster->progress != queue->progress || opening)
        queue->moved = records->glances;
    queue->progress = muster->progress;
}

static void add_to_totals(struct inference *inference, struct queue *queue)
{
    const struct muster *muster = &queue->muster;
    /* Connections are submitted from outside. */
    int64_t submits = muster->resource->event == EVENT_ACCEPT
                          ? queue->books.takes
                          : queue->books.submits - muster->dismissals;
    bool is_pool = submits > 0 && queue->books.takes > 0 && !muster->described &&
                   (muster->keeps || !muster->returns) &&
                   (muster->resource->takers->size > 1 || muster->returns);
    if (!is_pool)
        return;
    uint64_t tasks = MIN(queue->books.takes, submits);
    inference->pools += !queue->counted_tasks && tasks && !queue->foreign;
    inference->tasks += MAX(tasks, queue->counted_tasks) - queue->counted_tasks;
    queue->counted_tasks = MAX(tasks, queue->counted_tasks);
}

void inference_update(struct inference *inference)
{
    struct census *census = &inference->census;
    if (!inference->records->changed && !inference->outdated)
        return;
    inference->outdated = false;
    if (inference->has_census)
        census_deinit(census);
    inference->has_census = true;
    census_take(census, inference->records);
    families_gather(census);

    for (const struct resident *resident = census->residents; resident; resident = resident->next)
        if (resident->home && !resident->home->resource->queue)
            open_queue(inference, resident->home->resource);
    drop_absent(inference, inference->records->glances);
    traffic_measure(census, inference->records);
    for (struct queue *queue = inference->queues; queue; queue = queue->hh.next) {
        keep_books(inference, queue);
        add_to_totals(inference, queue);
    }
}

bool inference_is_stalling(const struct inference *inference)
{
    for (const struct queue *queue = inference->queues; queue; queue = queue->hh.next) {
        const struct muster *muster = &queue->muster;
        bool may_have_work = queue->books.balance > 0 || queue->books.written_off ||
                             muster->expects || muster->hushes ||
                             muster->silent_calls > (uint64_t)queue->books.takes ||
                             muster->resource->event >= EVENT_READ;
        if (may_have_work && muster->worker_count && !muster->idle_count && !muster->described &&
            !queue->foreign && queue->moved != inference->records->glances &&
            !queue_is_discredited(queue))
            return true;
    }
    return false;
}
