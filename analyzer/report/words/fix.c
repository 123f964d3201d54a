#include "report/words/fix.h"

#include "base/macros.h"
#include "report/words/blame.h"
#include "report/words/sentences.h"
#include "report/words/terms.h"

#include <utlist.h>

static const char *advice_for_own_pool(const struct waiters *waiters)
{
    switch (waiters->wait) {
    case WAIT_ALL:
    case WAIT_BARRIER:
        return "let the last task to finish carry on (when-all), or run the tasks inline";
    case WAIT_ANY:
        return "let the first task to finish carry on (when-any), or give the tasks another pool";
    case WAIT_ROOM:
        return "run the task inline when the queue is full, or let workers exceed its bound";
    default:
        if (waiters->wait == WAIT_SLEEP || waiters->repeats)
            return "do not poll for the result: continue in a callback, or run the task inline";
        return "continue in a callback, run the task inline, or give it another pool";
    }
}

static const char *advice_for_blocking(const struct waiters *waiters)
{
    switch (waiters->wait) {
    case WAIT_SLEEP:
        return "schedule the rest on a timer instead of sleeping, or give slow tasks their own "
               "pool";
    case WAIT_LOCK:
        return "keep workers off this lock while it is held for long, or hold it for less time";
    case WAIT_READ:
    case WAIT_WRITE:
    case WAIT_ACCEPT:
    case WAIT_POLL:
        return "shorten the timeout, wait in an event loop, or give blocking I/O its own pool";
    case WAIT_SYSTEM:
        return "give this blocking call its own pool, or limit how many tasks make it at once";
    case WAIT_ROOM:
        return "shed or defer the work when the queue is full, instead of waiting for room";
    case WAIT_ALL:
    case WAIT_ANY:
        return advice_for_own_pool(waiters);
    default:
        return "continue in a callback instead of waiting, or give tasks that wait their own pool";
    }
}

static bool queues_for_a_lock(const struct finding *finding)
{
    const struct waiters *first = finding->parties->waiters;
    return finding->cause == CAUSE_LOCK ||
           (finding->cause == CAUSE_BLOCKED && first && first->wait == WAIT_LOCK);
}

static const char *advice_for(const struct finding *finding, const struct waiters *waiters)
{
    if (is_standstill(finding))
        return "if this waits for a task, continue in a callback or run the task inline; if for "
               "another thread, keep that one from waiting for the pool";
    switch (finding->cause) {
    case CAUSE_SELF:
        return advice_for_own_pool(waiters);
    case CAUSE_POOL_CYCLE:
        return "continue in a callback, so that waits between these pools go one way only";
    case CAUSE_LOCK:
        return "release the lock before waiting for the pool, or run the task inline";
    case CAUSE_SOCKET:
        return "call the handler directly instead of over the socket, or serve it on another pool";
    case CAUSE_THREAD:
        return "continue in a callback, or keep the other thread from waiting for this pool";
    case CAUSE_LOCK_CYCLE:
        if (is_relock(finding))
            return "the lock is taken again: look for an outer holder, or a missed unlock";
        return "take these locks in the same order everywhere, or release one before the next";
    default:
        if (queues_for_a_lock(finding) && waiters->wait != WAIT_LOCK)
            return "release the lock before this slow call, since the workers queue for it";
        return waiters->awaits == AWAITS_OWN_POOL ? advice_for_own_pool(waiters)
                                                  : advice_for_blocking(waiters);
    }
}

static bool holds_the_lock(const struct finding *finding, const struct waiters *waiters)
{
    FOR_EACH(tid, waiters->tids, waiters->count)
        if (*tid == finding->parties->waiters->awaited_tid)
            return true;
    return false;
}

/* Where a lock is the cause, those who queue for it are innocent: its owner must change. */
static const struct waiters *who_must_change(const struct finding *finding)
{
    const struct party *party;
    const struct waiters *waiters;
    if (queues_for_a_lock(finding))
        DL_FOREACH(finding->parties, party)
            DL_FOREACH(party->waiters, waiters)
                if (party->role != ROLE_VICTIM && waiters->wait != WAIT_LOCK &&
                    (finding->cause == CAUSE_LOCK || holds_the_lock(finding, waiters)))
                    return waiters;
    return finding->parties->waiters;
}

const char *say_fix(struct arena *arena, const struct finding *finding)
{
    const struct waiters *waiters = who_must_change(finding);
    if (!waiters)
        return "";
    const char *advice =
        waiters->advice ? say_prose(arena, waiters->advice) : advice_for(finding, waiters);
    const struct frame *culprit = blamed_frame(waiters->stack);
    const char *text = advice;
    if (culprit && !culprit->library)
        text = arena_printf(arena, "at %s, %s", say_place(arena, culprit), advice);
    if (finding->kind == FINDING_SUSPECT)
        return arena_printf(arena, "if work is waiting, %s", text);
    return text;
}

const char *say_stopgap(struct arena *arena, const struct finding *finding)
{
    /* New workers would queue for the same lock or thread, and one alone is seldom an accident. */
    bool in_vain = queues_for_a_lock(finding) || finding->cause == CAUSE_LOCK_CYCLE ||
                   finding->cause == CAUSE_THREAD;
    if (in_vain || finding->parties->max_workers == 1)
        return "";
    if (finding->parties->stopgap)
        return say_prose(arena, finding->parties->stopgap);
    /* More workers only put a cycle off until the load is higher. */
    bool helps = finding->kind == FINDING_STARVATION && finding->cause == CAUSE_BLOCKED;
    return helps ? "give the pool more workers than can block at once" : "";
}
