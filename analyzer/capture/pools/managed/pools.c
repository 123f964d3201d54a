/* Makes a pool of each queue and the threads that serve it. */
#include "capture/pools/managed/managed.h"

#include "base/hash.h"
#include "capture/pools/managed/names.h"

#include <stdlib.h>
#include <utlist.h>

/* A collector moves the queue, and workers come and go, so a pool keeps the id that any of its
 * workers knew it by. */
static void add_pool(struct managed_look *look, struct runtime_thread *facts, uint64_t id)
{
    struct work_queue *queue = facts->queue;
    const char *name =
        queue->name ? queue->name : name_stem(&look->snapshot->arena, facts->thread->name);
    struct pool *pool = queue->pool = snapshot_add_pool(look->snapshot, id, name);
    pool->library = queue->library;
    pool->stopgap = queue->stopgap;
    pool->queued = queue->length;
    if (queue->length == QUEUE_UNKNOWN)
        pool->doubt = "no queue that can be read was found in its loop";
    pool->more_queued = queue->is_longer;
    pool->max_workers = queue->max_workers;
    pool->can_grow = queue->can_grow;
    pool->wakes_itself = queue->has_later_tasks || queue->is_polled;
}

static bool is_worker(const struct runtime_thread *facts)
{
    /* A runtime that limits how many work at once keeps the others in reserve. */
    bool in_reserve = facts->queue && facts->queue->is_exhausted && facts->task_state == TASK_NONE;
    return facts->queue && !facts->thread->pool && !in_reserve;
}

static void add_worker(struct snapshot *snapshot, const struct runtime_thread *facts)
{
    struct thread *thread = facts->thread;
    enum activity activity = ACTIVITY_BLOCKED;
    if (!is_waiting(facts)) {
        activity = ACTIVITY_RUNNING;
        thread->why = thread->wait.kind == WAIT_NONE ? "it runs, or is ready to"
                                                     : "it waits only for its turn in the runtime";
    } else if (facts->task_state == TASK_NONE) {
        activity = ACTIVITY_IDLE;
        thread->why = facts->why ?: "its runtime shows that it has no task";
    } else if (facts->task_state == TASK_RUNNING) {
        thread->why = facts->why ?: "its runtime shows that it is inside a task";
    } else if (facts->queue->is_exhausted) {
        thread->why = "its runtime counts every worker as inside a task";
    } else {
        activity = ACTIVITY_UNKNOWN;
        thread->why = "its stack has not been read since it last ran";
        if (facts->queue->length)
            snapshot_add_doubt(snapshot, "a waiting worker's stack has not been read");
    }
    pool_add_worker(facts->queue->pool, thread, activity);
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void count_origin(struct arena *arena, struct pool *pool, const char *function)
{
    struct origin *origin;
    DL_FOREACH(pool->origins, origin)
        if (strcmp(origin->function, function) == 0)
            break;
    if (!origin) {
        origin = ARENA_NEW(arena, struct origin);
        origin->function = arena_strdup(arena, function);
        DL_APPEND(pool->origins, origin);
    }
    origin->count++;
}

static int compare_counts(const struct origin *a, const struct origin *b)
{
    return (a->count < b->count) - (a->count > b->count);
}

/* Names the queued tasks, and counts those that have left since the last look. */
static void sample_queue(struct managed_look *look, const struct work_queue *queue)
{
    const struct managed_runtime *runtime = look->runtime;
    struct pool *pool = queue->pool;
    struct pool_history *history =
        ID_TABLE_GET(&look->runtime->pools, pool->id, struct pool_history);
    struct queued_task tasks[SAMPLED_TASKS];
    uint64_t addresses[SAMPLED_TASKS];
    size_t count =
        queue->length > 0 && runtime->reader->read_tasks
            ? runtime->reader->read_tasks(runtime->state, &look->view, queue, tasks, SAMPLED_TASKS)
            : 0;
    for (size_t i = 0; i < count; i++) {
        addresses[i] = tasks[i].address;
        if (tasks[i].function)
            count_origin(&look->snapshot->arena, pool, tasks[i].function);
    }
    DL_SORT(pool->origins, compare_counts);
    qsort(addresses, count, sizeof *addresses, compare_addresses);

    history->departures =
        history->taken && queue->taken > history->taken ? queue->taken - history->taken : 0;
    if (!queue->taken && history->heap_epoch == look->view.heap_epoch)
        FOR_EACH(address, history->queued_tasks, history->queued_count)
            history->departures +=
                !bsearch(address, addresses, count, sizeof *addresses, compare_addresses);
    memcpy(history->queued_tasks, addresses, count * sizeof *addresses);
    history->queued_count = count;
    history->taken = queue->taken;
    history->heap_epoch = look->view.heap_epoch;
}

void managed_add_pools(struct managed_look *look)
{
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        uint64_t id = history_of(look, facts->thread)->pool_id;
        if (is_worker(facts) && !facts->queue->pool && id && !snapshot_pool(look->snapshot, id))
            add_pool(look, facts, id);
    }
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct thread *thread = facts->thread;
        struct thread_history *history = history_of(look, thread);
        uint64_t id = 0;
        if (is_worker(facts)) {
            if (!facts->queue->pool) {
                uint64_t kind = hash_text(hash_text(HASH_SEED, look->runtime->reader->name),
                                          facts->queue->library);
                add_pool(look, facts,
                         hash_number(hash_number(kind, thread->inner_tid), look->now_ms));
            }
            add_worker(look->snapshot, facts);
            id = thread->pool->id;
        }
        if (id != history->pool_id)
            history->progress = (struct progress){.count = thread->progress};
        history->pool_id = id;
    }
    for (const struct work_queue *queue = look->view.queues; queue; queue = queue->next) {
        if (queue->pool) {
            queue->pool->is_event_loop = queue->is_polled && queue->pool->worker_count == 1;
            if (queue->pool->is_event_loop)
                queue->pool->max_workers = 1;
            sample_queue(look, queue);
        }
    }
    id_table_sweep(&look->runtime->pools, NULL);
}
