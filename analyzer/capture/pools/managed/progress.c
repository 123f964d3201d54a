/* What counts as progress: a worker that was inside a task has finished it, or has been given what
 * it waited for.
 *
 * A runtime's count of finished tasks would not do. It also rises when a worker that has just been
 * added runs a timer's tick, and when a task fails because its wait has timed out. */
#include "capture/pools/managed/managed.h"

#include "capture/threads/syscalls.h"

/* For timers that are rounded, and for being preempted now and then. */
enum { TIMER_SLACK_MS = 20, WAKEUP_SLACK_DIVISOR = 4 };

/* Whether it has run more often since the last look than its timeouts explain. */
static bool was_woken(const struct worker_sample *before, const struct worker_sample *now)
{
    uint64_t wakeups = now->wakeups - before->wakeups;
    int64_t overdue_ms = now->at_ms - before->at_ms - before->timeout_ms;
    if (overdue_ms < -TIMER_SLACK_MS)
        return true;
    if (!before->longest_timeout_ms)
        return false;
    uint64_t timeouts = 1 + MAX(overdue_ms, 0) / before->longest_timeout_ms;
    return wakeups > timeouts + timeouts / WAKEUP_SLACK_DIVISOR + 1;
}

/* A wait that has been seen to last, and has ended just when its time was up. */
static bool has_timed_out(const struct worker_sample *before, const struct worker_sample *now)
{
    return before->activity == ACTIVITY_BLOCKED && before->timeout_is_failure &&
           before->had_stood_still && before->timeout_ms <= now->at_ms - before->at_ms;
}

static bool waits_for_own_pool(const struct thread *worker)
{
    const struct need *need = worker->wait.need;
    return need && need->kind == NEED_POOL && need->pool == worker->pool;
}

/* For a worker that was blocked, has run, and is blocked again in what may be the same task. */
static bool has_only_retried(const struct thread *worker, const struct worker_sample *before,
                             const struct worker_sample *now)
{
    if (before->stack_hash && now->stack_hash && before->stack_hash != now->stack_hash)
        return false;
    if (before->attempt && now->attempt && before->heap_epoch == now->heap_epoch)
        return before->attempt == now->attempt;
    /* A runtime may spin before each wait, but nothing can have ended one for a queued task. */
    return (worker->wait.expires && waits_for_own_pool(worker)) || !was_woken(before, now);
}

static enum worker_step find_step(const struct runtime_thread *facts, bool queue_moved,
                                  const struct worker_sample *before,
                                  const struct worker_sample *now)
{
    enum worker_step ended = has_timed_out(before, now) ? STEP_TIMED_OUT : STEP_ADVANCED;
    bool has_marks = before->task_mark && now->task_mark;
    if (has_marks && before->task_mark != now->task_mark)
        return ended;
    if (now->wakeups == before->wakeups || before->activity == ACTIVITY_IDLE)
        return STEP_NONE;
    if (now->activity == ACTIVITY_IDLE || (!has_marks && queue_moved))
        return ended;
    /* One that is caught running may be between two tries. The next look will tell. */
    if (now->activity == ACTIVITY_RUNNING)
        return STEP_NONE;
    return has_only_retried(facts->thread, before, now) ? STEP_RETRIED : ended;
}

static bool is_failure_to_time_out(const struct wait *wait)
{
    return wait->resource || wait->kind == WAIT_RESULT || wait->kind == WAIT_ALL ||
           wait->kind == WAIT_ANY || wait->kind == WAIT_LOCK || wait->kind == WAIT_SEMAPHORE ||
           wait->kind == WAIT_ROOM;
}

static struct worker_sample take_sample(const struct managed_look *look,
                                        const struct runtime_thread *facts)
{
    const struct thread *worker = facts->thread;
    const struct thread_history *history = history_of(look, worker);
    struct worker_sample sample = history->sample;
    sample.at_ms = look->now_ms;
    sample.wakeups = worker->kernel.wakeups;
    sample.task_mark = facts->task_mark;
    sample.activity = worker->activity;
    sample.had_stood_still = worker->still_ms > 0;
    if (worker->activity == ACTIVITY_RUNNING) {
        sample.timeout_ms = sample.longest_timeout_ms ? 0 : NO_TIMEOUT;
        return sample;
    }
    sample.heap_epoch = look->view.heap_epoch;
    sample.attempt = facts->attempt;
    sample.stack_hash = worker->stack ? history->stack_hash : 0;
    sample.timeout_is_failure = is_failure_to_time_out(&worker->wait);
    bool timed = worker->activity == ACTIVITY_BLOCKED && !wait_is_io(worker->wait.kind);
    sample.timeout_ms = timed ? syscall_timeout_ms(look->view.look->target, worker) : NO_TIMEOUT;
    return sample;
}

/* Returns how many tasks it may have started. */
static uint64_t track_worker(struct managed_look *look, const struct thread *worker,
                             bool queue_moved)
{
    const struct runtime_thread *facts = facts_of(look, worker);
    struct thread_history *history = history_of(look, worker);
    struct worker_sample before = history->sample, now = take_sample(look, facts);
    /* What a new worker does before it first blocks says nothing of the others. */
    bool is_new = !history->looks_in_pool ||
                  (history->looks_in_pool == 1 && before.activity != ACTIVITY_BLOCKED);
    history->step = is_new ? STEP_NONE : find_step(facts, queue_moved, &before, &now);

    bool moved = history->step >= STEP_TIMED_OUT;
    history->retries = moved || is_new ? 0 : history->retries + (history->step == STEP_RETRIED);
    if (moved)
        now.longest_timeout_ms = 0;
    if (now.timeout_ms != NO_TIMEOUT)
        now.longest_timeout_ms = MAX(now.longest_timeout_ms, now.timeout_ms);
    history->sample = now;

    /* Too few would make the queue seem slower than it is, so each wakeup counts as a task. */
    uint64_t wakeups = history->looks_in_pool ? now.wakeups - before.wakeups : 0;
    if (moved && before.had_stood_still)
        return 1;
    return moved || before.activity == ACTIVITY_IDLE ? wakeups : 0;
}

static void track_pool(struct managed_look *look, const struct work_queue *queue)
{
    struct pool *pool = queue->pool;
    struct pool_history *history = id_table_find(&look->runtime->pools, pool->id);
    bool advanced = false;
    uint64_t estimate = 0;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next) {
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

    bool exhausted = !pool_count(pool, ACTIVITY_IDLE) &&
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
