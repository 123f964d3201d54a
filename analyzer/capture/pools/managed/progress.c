/* Feeds the rule for progress (threads/progress.h) with what a runtime knows of its workers.
 *
 * A runtime's own count of finished tasks would not do. It also rises when a worker that has just
 * been added runs a timer's tick, and when a task fails because its wait has timed out. */
#include "capture/pools/managed/managed.h"

#include "capture/threads/syscalls.h"

static bool is_failure_to_time_out(const struct wait *wait)
{
    return wait->resource || wait->kind == WAIT_RESULT || wait->kind == WAIT_ALL ||
           wait->kind == WAIT_ANY || wait->kind == WAIT_LOCK || wait->kind == WAIT_SEMAPHORE ||
           wait->kind == WAIT_ROOM;
}

static struct work_sample take_sample(const struct managed_look *look, const struct thread *worker,
                                      bool queue_moved)
{
    const struct runtime_thread *facts = facts_of(look, worker);
    const struct wait *wait = &worker->wait;
    bool is_timed = worker->activity == ACTIVITY_BLOCKED && !wait_is_io(wait->kind);
    bool awaits_own_queue =
        wait->need && wait->need->kind == NEED_POOL && wait->need->pool == worker->pool;
    return (struct work_sample){
        .at_ms = look->now_ms,
        .wakeups = worker->kernel.wakeups,
        .activity = worker->activity,
        .task_mark = facts->task_mark,
        .wake_is_work = queue_moved && !facts->task_mark,
        .place = worker->stack ? history_of(look, worker)->stack_hash : 0,
        .attempt = facts->attempt,
        .epoch = look->view.heap_epoch,
        .timeout_ms = is_timed ? syscall_timeout_ms(look->view.look->target, worker) : NO_TIMEOUT,
        .has_deadline = true,
        /* A runtime may spin before each try, but the task that it waits for is still queued. */
        .only_expires = wait->expires && awaits_own_queue,
        .timeout_is_failure = is_failure_to_time_out(wait),
        .has_lasted = worker->still_ms > 0,
    };
}

/* Returns how many tasks it may have started. */
static uint64_t track_worker(struct managed_look *look, struct thread *worker, bool queue_moved)
{
    struct thread_history *history = history_of(look, worker);
    struct work_sample before = history->progress.last,
                       now = take_sample(look, worker, queue_moved);
    history->step = progress_update(&history->progress, &now);
    history->retries = history->progress.retries;
    worker->progress = history->progress.count;

    /* Too few would make the queue seem slower than it is, so each wakeup counts as a task. */
    bool has_moved = history->step >= STEP_TIMED_OUT;
    if (has_moved && before.has_lasted)
        return 1;
    return has_moved || before.activity == ACTIVITY_IDLE ? now.wakeups - before.wakeups : 0;
}

static void track_pool(struct managed_look *look, const struct work_queue *queue)
{
    struct pool *pool = queue->pool;
    struct pool_history *history = id_table_find(&look->runtime->pools, pool->id);
    bool advanced = false;
    uint64_t estimate = 0;
    for (struct thread *worker = pool->workers; worker; worker = worker->next) {
        estimate += track_worker(look, worker, history->departures > 0);
        advanced |= history_of(look, worker)->step == STEP_ADVANCED;
    }
    /* While a queue is never empty, every task that starts is one that has left it. */
    bool is_counted = !queue->waits_are_safe && pool->queued > 0 && history->departures &&
                      history->departures < history->queued_count;
    history->tasks_started += is_counted ? history->departures : estimate;
    history->progress += advanced;
    pool->progress = history->progress;
    pool->tasks_started = queue->taken ? queue->taken : history->tasks_started;

    bool exhausted = !pool_count(pool, ACTIVITY_IDLE) && !pool_count(pool, ACTIVITY_UNKNOWN) &&
                     pool_count(pool, ACTIVITY_BLOCKED) > pool_count(pool, ACTIVITY_RUNNING);
    if (!exhausted || !history->exhausted_since_ms)
        history->exhausted_since_ms = exhausted ? look->now_ms : 0;
}

void managed_track_progress(struct managed_look *look)
{
    for (const struct work_queue *queue = look->view.queues; queue; queue = queue->next)
        if (queue->pool)
            track_pool(look, queue);
}
