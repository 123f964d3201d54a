#include "capture/threads/progress.h"

#include "base/macros.h"
#include "capture/threads/syscalls.h"

enum {
    TIMER_SLACK_MS = 20, /* runtimes round their timers */
    /* A thread counts a wakeup each time that it is preempted too, and a loop with a short timeout
     * tends to mix in sleeps that a look seldom catches. So only a wide margin tells anything. */
    WAKEUPS_A_TIMEOUT = 4,
    SHORTEST_TELLING_MS = 100,
};

/* Whether something other than a timeout must have ended the wait that it was last seen in. */
static bool was_woken(const struct progress *progress, const struct work_sample *now)
{
    const struct work_sample *before = &progress->last;
    if (now->only_expires)
        return false;
    if (before->timeout_ms == NO_TIMEOUT ||
        (before->has_deadline && now->at_ms - before->at_ms + TIMER_SLACK_MS < before->timeout_ms))
        return true;
    int64_t period_ms = progress->longest_timeout_ms;
    return period_ms >= SHORTEST_TELLING_MS &&
           now->wakeups - progress->since_wakeups >
               WAKEUPS_A_TIMEOUT * (uint64_t)((now->at_ms - progress->since_ms) / period_ms + 1);
}

static bool differ(uint64_t before, uint64_t now)
{
    return before && now && before != now;
}

static bool is_in_new_wait(const struct progress *progress, const struct work_sample *now)
{
    const struct work_sample *before = &progress->last;
    if (differ(before->place, now->place))
        return true;
    if (before->attempt && now->attempt && before->epoch == now->epoch)
        return before->attempt != now->attempt;
    return was_woken(progress, now);
}

static enum worker_step find_step(const struct progress *progress, const struct work_sample *now)
{
    const struct work_sample *before = &progress->last;
    bool has_timed_out = before->activity == ACTIVITY_BLOCKED && before->timeout_is_failure &&
                         before->has_lasted && before->timeout_ms <= now->at_ms - before->at_ms;
    enum worker_step ended = has_timed_out ? STEP_TIMED_OUT : STEP_ADVANCED;
    if (differ(before->task_mark, now->task_mark))
        return ended;
    bool has_left_task_wait =
        before->activity == ACTIVITY_BLOCKED && now->wakeups != before->wakeups;
    if (!has_left_task_wait && before->activity != ACTIVITY_RUNNING)
        return STEP_NONE;
    if (now->activity == ACTIVITY_IDLE || now->wake_is_work)
        return ended;
    /* One that is caught running may be between two tries. Its next wait will tell. */
    if (now->activity != ACTIVITY_BLOCKED || !progress->has_waited)
        return STEP_NONE;
    return is_in_new_wait(progress, now) ? ended : STEP_RETRIED;
}

static void remember(struct progress *progress, const struct work_sample *now)
{
    struct work_sample *last = &progress->last;
    if (now->activity == ACTIVITY_RUNNING) {
        last->at_ms = now->at_ms;
        last->wakeups = now->wakeups;
        last->activity = now->activity;
        last->task_mark = now->task_mark;
        last->has_deadline = last->has_lasted = false;
        return;
    }
    *last = *now;
    progress->has_waited = true;
    if (now->timeout_ms != NO_TIMEOUT)
        progress->longest_timeout_ms = MAX(progress->longest_timeout_ms, now->timeout_ms);
}

enum worker_step progress_update(struct progress *progress, const struct work_sample *now)
{
    /* A pool that adds a worker lets it run whatever is due, such as a timer, before it blocks like
     * the others. What a thread does just after it has come into view is therefore left out. */
    enum worker_step step = progress->has_settled ? find_step(progress, now) : STEP_NONE;
    progress->has_settled = progress->was_seen || now->activity == ACTIVITY_BLOCKED;
    progress->was_seen = true;
    progress->count += step == STEP_ADVANCED;
    progress->retries += step == STEP_RETRIED;
    if (step >= STEP_TIMED_OUT || !progress->has_waited) {
        progress->retries = 0;
        progress->longest_timeout_ms = 0;
        progress->since_ms = now->at_ms;
        progress->since_wakeups = now->wakeups;
    }
    remember(progress, now);
    return step;
}
