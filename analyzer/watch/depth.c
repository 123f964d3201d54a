#include "watch/depth.h"

#include "base/macros.h"
#include "judge/diagnosis.h"

enum {
    RECHECK_MS = 5000, /* of a stall that has long been the same */
    FIRST_REPORT_PATIENCE_MS = 100,
    LAST_REPORT_PATIENCE_MS = 8000,
};

static bool has_passed(int64_t mark_ms, int64_t age_ms, int64_t elapsed_ms)
{
    return age_ms >= mark_ms && age_ms - elapsed_ms < mark_ms;
}

static enum depth_choice depth_for_stall(const struct pool *pool, int64_t stall_ms,
                                         int64_t elapsed_ms)
{
    int64_t stalled_ms = pool->timing.stalled_ms;
    if (stalled_ms < stall_ms)
        return DEPTH_POOLS;
    /* With no queue to see, only the stacks can show that the workers wait for their own pool. */
    if (pool->timing.backlog == QUEUE_UNKNOWN && !pool->tentative &&
        has_passed(stall_ms, stalled_ms, elapsed_ms))
        return DEPTH_STACKS;
    bool recent = stalled_ms - elapsed_ms < 2 * stall_ms + RECHECK_MS;
    return recent || stalled_ms % RECHECK_MS < elapsed_ms ? DEPTH_WAITS : DEPTH_POOLS;
}

/* Whether it has only just begun a wait that leads to another such, so that they may be a cycle. */
static bool may_close_cycle(const struct thread *thread)
{
    const struct need *need = thread->wait.need;
    if (!need || need->inferred_from || thread->still_ms >= PROOF_QUIET_MS)
        return false;
    if (need->kind == NEED_THREAD)
        return thread_begins_chain(thread);
    return need->kind != NEED_OUTSIDE && thread->pool && thread->pool->timing.stalled &&
           thread->pool->timing.stalled_ms < PROOF_QUIET_MS;
}

/* Once only, or a contended lock would set the pace. */
static void expect_proof(struct depth *depth, const struct snapshot *snapshot)
{
    bool may_be_proven = false;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        may_be_proven |= may_close_cycle(thread);
    depth->expects_proof = may_be_proven && !depth->expected_proof;
    depth->expected_proof = may_be_proven;
}

enum depth_choice depth_choose(struct depth *depth, const struct look_context *look,
                               int64_t elapsed_ms)
{
    const struct snapshot *snapshot = look->snapshot;
    expect_proof(depth, snapshot);
    if (snapshot->for_report)
        return DEPTH_WAITS;
    /* Only a runtime's stacks can show why all of its threads have stopped. */
    if (has_passed(look->stall_ms / 2, snapshot_standstill_ms(snapshot), elapsed_ms))
        return DEPTH_STACKS;
    enum depth_choice choice = look->thorough ? DEPTH_WAITS : DEPTH_POOLS;
    for (const struct pool *pool = snapshot->pools; pool; pool = pool->next) {
        if (!pool_is_all_blocked(pool) || pool->timing.backlog == 0)
            continue;
        enum depth_choice own = depth_for_stall(pool, look->stall_ms, elapsed_ms);
        choice = MAX(choice, own);
    }
    return choice;
}

bool depth_allows_report(const struct depth *depth, int64_t now_ms)
{
    return now_ms >= depth->report_due_ms;
}

void depth_note_news(struct depth *depth, enum news news, int64_t now_ms)
{
    if (news == NEWS_REPORTED) {
        depth->report_patience_ms = 0;
    } else if (depth->wants_report && news == NEWS_NONE) {
        depth->report_patience_ms = MIN(
            MAX(2 * depth->report_patience_ms, FIRST_REPORT_PATIENCE_MS), LAST_REPORT_PATIENCE_MS);
        depth->report_due_ms = now_ms + depth->report_patience_ms;
    }
    depth->wants_report = news == NEWS_NEEDS_SAMPLES;
}
