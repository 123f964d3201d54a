#include "judge/standstill.h"

#include "base/macros.h"

bool wakes_by_itself(const struct waiter *waiter)
{
    const struct thread *thread = waiter->thread;
    const struct wait *wait = &thread->wait;
    if (waiter->activity == ACTIVITY_RUNNING || wait->kind == WAIT_NONE)
        return true;
    /* A runtime says whether a pool has timers. Its idle workers time out only to retire. */
    if (waiter->activity == ACTIVITY_IDLE && thread->managed && thread->pool)
        return thread->pool->wakes_itself;
    return (wait_is_io(wait->kind) && !wait->is_inward) || (wait->expires && !wait->repeats);
}

static struct standstill assess(const struct host *host)
{
    const struct snapshot *facts = host->facts;
    if (facts->is_paused || facts->has_unread_coroutines || facts->unread_runtime)
        return (struct standstill){0};
    struct standstill standstill = {.but_for_signals = true, .ms = INT64_MAX};
    FOR_EACH(waiter, host->waiters, host->count) {
        const struct wait *wait = &waiter->thread->wait;
        if (waiter->thread->is_housekeeping)
            continue;
        if (wakes_by_itself(waiter))
            return (struct standstill){0};
        standstill.holds = true;
        if (waiter->activity == ACTIVITY_IDLE && waiter->thread->managed)
            continue;
        standstill.but_for_retries |= wait->expires;
        if (wait->need && wait->need->kind == NEED_OUTSIDE) {
            standstill.but_for_outsiders = true;
            standstill.but_for_signals &= wait->is_signals_only;
        }
        standstill.ms = MIN(standstill.ms, wait->expires ? waiter->stayed_ms : waiter->still_ms);
    }
    return standstill.ms == INT64_MAX ? (struct standstill){0} : standstill;
}

void standstill_assess(struct scene *scene)
{
    FOR_EACH(host, scene->hosts, scene->host_count)
        host->standstill = assess(host);
}

bool standstill_turns_on_polls(const struct host *host)
{
    bool has_poll = false, has_task = false;
    FOR_EACH(waiter, host->waiters, host->count) {
        const struct wait *wait = &waiter->thread->wait;
        if (waiter->thread->is_housekeeping)
            continue;
        if (wait->kind == WAIT_POLL && !wait->expires && !wait->hears_clients)
            has_poll = true;
        else if (wakes_by_itself(waiter))
            return false;
        else
            has_task |= waiter->pool && waiter->activity == ACTIVITY_BLOCKED;
    }
    return has_poll && has_task;
}

bool standstill_is_a_hang(const struct host *host)
{
    const struct standstill *standstill = &host->standstill;
    if (!standstill->holds || standstill->but_for_retries)
        return false;
    size_t held = 0;
    bool may_await_signal = standstill->but_for_outsiders, is_managed = false;
    FOR_EACH(waiter, host->waiters, host->count) {
        const struct thread *thread = waiter->thread;
        /* A long sleep helps nobody, but waits for nobody either. */
        if (thread->is_housekeeping || !is_held(waiter) ||
            (thread->wait.kind == WAIT_SLEEP && !waiter->pool))
            continue;
        if (waiter->activity == ACTIVITY_BLOCKED && waiter->pool && !thread->wait.is_inward)
            return true;
        /* A signal's handler wakes an event loop from within. */
        may_await_signal |= thread->wait.is_inward;
        is_managed |= thread->managed && thread->wait.kind != WAIT_LOCK;
        held++;
    }
    /* A runtime always handles signals, and its main thread often has nothing else to wait for. It
     * does not wait for those at a lock. */
    return !may_await_signal && held > (size_t)is_managed;
}
