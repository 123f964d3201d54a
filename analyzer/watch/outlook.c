#include "watch/outlook.h"

#include "base/macros.h"
#include "judge/diagnosis.h"

/* A backlog that only shrinks for the stall time divided by this is a batch. */
enum { BATCH_DIVISOR = 3 };

static void note_stall(struct outlook *outlook, int64_t age_ms)
{
    if (outlook->youngest_stall_ms < 0 || age_ms < outlook->youngest_stall_ms)
        outlook->youngest_stall_ms = age_ms;
}

static void note_backlog(struct outlook *outlook, const struct timing *timing, int64_t stall_ms)
{
    bool strained = is_strained(timing, stall_ms);
    outlook->strained |= strained;
    /* A batch shows itself sooner, so that `attach` need not outlast it. */
    if (timing->backlog_drains && timing->behind_ms >= stall_ms / BATCH_DIVISOR)
        return;
    /* One that has stood still for the stall time has been judged. */
    outlook->undecided |=
        strained && timing->behind_ms < TREND_STALLS * stall_ms && timing->starved_ms < stall_ms;
}

static void note_pool(struct outlook *outlook, const struct clocks *clocks, const struct pool *pool,
                      bool suspects)
{
    const struct timing *timing = &pool->timing;
    note_backlog(outlook, timing, clocks->stall_ms);
    if (timing->backlog == 0)
        return;
    /* One look may catch a poller awake. */
    bool too_soon = clocks->now_ms < clocks->stall_ms / 16 && !pool_count(pool, ACTIVITY_IDLE);
    int64_t age_ms = timing->backlog > 0 ? timing->starved_ms : timing->stalled_ms;
    if (is_settling(pool, clocks->stall_ms))
        age_ms = MIN(age_ms, timing->steady_ms);
    if (timing->stalled && !(suspects && clocks_keeps_moving(clocks, pool->id)))
        note_stall(outlook, age_ms);
    else if (too_soon)
        note_stall(outlook, 0);
}

/* A cycle of inferred waits counts only once it has stood still for a while. A contended lock makes
 * new chains all the time, so they are awaited only at the start of the watch. */
static bool may_become_lock_cycle(const struct clocks *clocks, const struct snapshot *snapshot)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (thread_begins_chain(thread) && clocks->now_ms < clocks->stall_ms)
            return true;
    return false;
}

static bool may_become_suspect(const struct snapshot *snapshot, int64_t stall_ms)
{
    int64_t standstill_ms = snapshot_is_blind(snapshot) ? snapshot_standstill_ms(snapshot) : -1;
    return (snapshot->unserved_ms >= 0 && snapshot->unserved_ms < stall_ms) ||
           (standstill_ms >= 0 && standstill_ms < stall_ms);
}

struct outlook outlook_of(const struct clocks *clocks, const struct episodes *episodes,
                          const struct snapshot *snapshot, bool suspects)
{
    int64_t stall_ms = clocks->stall_ms;
    struct outlook outlook = {.youngest_stall_ms = -1};
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next)
        note_pool(&outlook, clocks, pool, suspects);
    for (const struct resource *each = snapshot->resources; each; each = each->next) {
        note_backlog(&outlook, &each->timing, stall_ms);
        if (each->timing.stalled && each->timing.backlog > 0)
            note_stall(&outlook, each->timing.starved_ms);
    }
    outlook.undecided |= outlook.youngest_stall_ms >= 0 && outlook.youngest_stall_ms < stall_ms;
    outlook.undecided |= suspects && !episodes->open && may_become_suspect(snapshot, stall_ms);
    outlook.undecided |= may_become_lock_cycle(clocks, snapshot);
    outlook.is_inconclusive = snapshot->doubt && !episodes_have_finding(episodes);
    outlook.undecided |= outlook.is_inconclusive;
    outlook.undecided &= !episodes_have_finding(episodes);
    return outlook;
}
