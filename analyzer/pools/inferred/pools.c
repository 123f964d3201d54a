/* The inference at each look: makes pools of the queues. */
#include "pools/inferred/inference.h"

#include "pools/inferred/backlog.h"
#include "pools/inferred/credit.h"
#include "pools/native/groups/naming.h"
#include "threads/recorded_waits.h"

#include <unistd.h>

struct pool *inference_pool(const struct inference *inference, const struct snapshot *snapshot,
                            uint64_t id)
{
    const struct queue *queue = inference_queue(inference, id);
    return snapshot_pool(snapshot, queue ? queue->pool_id : id);
}

void name_pool_after(struct pool *pool, struct look_context *look, const struct thread *worker)
{
    struct anatomy anatomy;
    if (anatomy_of(look, worker->stack, &anatomy)) {
        pool->library = naming_library(&anatomy);
        pool->name = naming_pool(look, worker, &anatomy);
        /* A library's own loop is known to nobody by its function or its offset. */
        if (pool->library && anatomy.loop->library && !naming_thread(look, worker))
            pool->name = pool->library;
    }
}

struct pool *queue_new_pool(const struct queue *queue, struct look_context *look,
                            const struct thread *worker)
{
    const struct slot *eldest = queue->muster.resource->takers->eldest->slot;
    const char *name = naming_thread(look, worker);
    if (!name)
        name = stacks_function_at(look->stacks, eldest->routine);
    struct pool *pool = snapshot_add_pool(look->snapshot, queue->id, name ? name : "threads");
    name_pool_after(pool, look, worker);
    /* A library that starts threads on the program's behalf says nothing of where the pool is. */
    const struct stack *creation = stacks_of_call(look->stacks, eldest->created_at);
    const struct frame *creator = stack_culprit(creation);
    pool->created_at = creator && !creator->library ? creation : NULL;
    pool->tasks_started = queue->counted_tasks;
    return pool;
}

static struct thread *thread_of(const struct look_context *look, const struct worker *worker)
{
    return snapshot_thread(look->snapshot, worker->resident->recorded->tid);
}

/* An adapter hears of a worker only with its first task. */
static void lend_idle_workers(const struct queue *queue, struct look_context *look,
                              struct pool *pool)
{
    for (const struct worker *worker = queue->muster.workers; worker; worker = worker->next) {
        const struct thread_record *recorded = worker->resident->recorded;
        struct thread *thread = thread_of(look, worker);
        if (thread && !thread->pool && recorded->idle && pool->worker_count < pool->max_workers)
            thread_record_enlist(recorded, thread, pool, true);
    }
}

/* A lone thread that waits for something, and has never been given anything, is just that. */
static bool is_worth_showing(const struct queue *queue, struct look_context *look)
{
    const struct muster *muster = &queue->muster;
    if (muster->described || queue_is_discredited(queue) ||
        (muster->worker_count == 1 && !queue->books.submits && !muster->expects))
        return false;
    return (muster->idle_count && !look->thorough) || !queue_is_ruled_out(queue, look);
}

/* One of its workers, and for choice one that another source has a claim on. */
static const struct thread *any_worker(const struct queue *queue, const struct look_context *look)
{
    const struct thread *any = NULL;
    for (const struct worker *worker = queue->muster.workers; worker; worker = worker->next) {
        const struct thread *thread = thread_of(look, worker);
        if (thread && (!any || thread->pool || (thread->managed && !any->pool)))
            any = thread;
    }
    return any;
}

static void cede(struct inference *inference, struct queue *queue, struct look_context *look,
                 struct pool *pool)
{
    inference->pools -= !queue->foreign && queue->counted_tasks;
    queue->foreign = true;
    if (pool)
        queue->pool_id = pool->id;
    if (pool && queue->muster.described)
        lend_idle_workers(queue, look, pool);
}

/* It hung before we came, and its totals are no use. Its memory may say more. */
static bool is_better_read(const struct inference *inference, const struct queue *queue)
{
    return inference->records->joined_late && queue->moved == 1 && queue->books.written_off &&
           !queue->muster.idle_count && !queue->muster.expects;
}

static void add_pool(struct inference *inference, struct queue *queue, struct look_context *look)
{
    const struct thread *any = any_worker(queue, look);
    if (any && (any->pool || any->managed)) {
        cede(inference, queue, look, any->pool);
        return;
    }
    if (look->thorough && is_better_read(inference, queue)) {
        cede(inference, queue, look, NULL);
        return;
    }
    inference->outdated |= queue_learn_submits(queue, look);
    if (!any || !is_worth_showing(queue, look)) {
        queue->discredited = inference->records->glances;
        return;
    }

    inference->pools += queue->foreign && queue->counted_tasks;
    queue->foreign = false;
    queue->pool_id = queue->id;
    struct pool *pool = queue_new_pool(queue, look, any);
    for (const struct worker *worker = queue->muster.workers; worker; worker = worker->next) {
        const struct thread_record *recorded = worker->resident->recorded;
        if (thread_of(look, worker))
            thread_record_enlist(recorded, thread_of(look, worker), pool, recorded->idle);
    }
    pool->queued = queue_length(queue, look);
}

void inference_add_pools(struct inference *inference, struct look_context *look)
{
    for (struct queue *queue = inference->queues; queue; queue = queue->hh.next)
        add_pool(inference, queue, look);
}

/* One thread that writes what others make, or reads what they need, is a stage of a pipeline. */
static bool is_held_back(const struct pool *pool)
{
    const struct wait *wait = &pool->workers->wait;
    return pool->worker_count == 1 &&
           (wait->kind == WAIT_WRITE || (wait->kind == WAIT_READ && wait->fd == STDIN_FILENO));
}

static void review(struct inference *inference, struct queue *queue, struct look_context *look,
                   struct pool *pool)
{
    const struct stack *tried = NULL;
    bool credible = !pool_is_all_blocked(pool);
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
        if (!tried && worker->stack)
            name_pool_after(pool, look, worker);
        if (!credible && (worker == pool->workers || worker->stack != tried))
            credible = queue_is_credible(queue, look, worker->stack);
        tried = worker->stack ? worker->stack : tried;
    }
    credible &= !is_held_back(pool);
    pool->tentative = !credible;
    if (!credible)
        queue->discredited = inference->records->glances;
}

void inference_review_pools(struct inference *inference, struct look_context *look)
{
    size_t first = look->snapshot->pool_count;
    for (struct pool *pool = look->snapshot->pools; pool; pool = pool->next) {
        struct queue *queue = inference_queue(inference, pool->id);
        if (queue && pool->workers) {
            review(inference, queue, look, pool);
            first = MIN(first, pool->index);
        }
    }
    naming_tell_apart(look->snapshot, first);
}
