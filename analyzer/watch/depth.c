#include "watch/depth.h"

#include "base/hash.h"
#include "base/macros.h"
#include "threads/glibc.h"
#include "verdict/diagnosis.h"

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

static bool may_be_proven(const struct pool *pool)
{
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (!wait_needs_a_thread(&worker->wait) || worker->managed)
            return false;
    return pool->timing.stalled && !pool->tentative;
}

/* A pool that often waits for a moment on other threads raises the bar for the next early try. */
static bool is_proof_due(struct depth *depth, const struct pool *pool, int64_t stall_ms)
{
    int64_t stalled_ms = pool->timing.stalled_ms;
    int64_t patience_ms = MAX(depth->proof_patience_ms, PROOF_QUIET_MS);
    if (stalled_ms >= stall_ms || !may_be_proven(pool))
        return false;
    if (stalled_ms < patience_ms) {
        depth->expects_proof |= patience_ms <= 2 * PROOF_QUIET_MS && pool->timing.backlog > 0;
        return false;
    }
    depth->proof_patience_ms = 2 * stalled_ms;
    return true;
}

static uint64_t hash_wait(uint64_t hash, const struct thread *thread)
{
    return hash_number(hash_number(hash, thread->tid), thread->kernel.wakeups);
}

static bool has_settled(const struct thread *thread)
{
    return wait_needs_a_thread(&thread->wait) && thread->still_ms >= PROOF_QUIET_MS;
}

/* Of the threads that wait for a lock whose owner waits too; 0 if none do. */
static uint64_t hash_lock_chains(struct look_context *look)
{
    uint64_t hash = 0;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (!thread_is_blocked(thread) || !has_settled(thread))
            continue;
        pid_t owner_tid = glibc_lock_owner(look->target, thread);
        const struct thread *owner = owner_tid ? snapshot_thread(look->snapshot, owner_tid) : NULL;
        if (owner && has_settled(owner))
            hash = hash_wait(hash_wait(hash, thread), owner);
    }
    return hash;
}

/* Of a process in which every thread waits for another; else 0. That finds the cycles of locks that
 * record no owner. */
static uint64_t hash_standstill(const struct look_context *look)
{
    if (snapshot_standstill_ms(look->snapshot) < look->stall_ms / 2)
        return 0;
    uint64_t hash = 0;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        hash = hash_wait(hash, thread);
    return hash;
}

static enum depth_choice depth_outside_pools(struct depth *depth, struct look_context *look)
{
    uint64_t standstill = hash_standstill(look), waits = standstill ?: hash_lock_chains(look);
    bool is_new = waits && waits != depth->followed;
    depth->followed = waits;
    return !is_new ? DEPTH_POOLS : standstill ? DEPTH_STACKS : DEPTH_WAITS;
}

enum depth_choice depth_choose(struct depth *depth, struct look_context *look, int64_t elapsed_ms,
                               bool provable)
{
    enum depth_choice choice = depth_outside_pools(depth, look);
    depth->expects_proof = false;
    for (const struct pool *pool = look->snapshot->pools; pool; pool = pool->next) {
        if (!pool_is_all_blocked(pool) || (pool->timing.backlog == 0 && !pool->must_not_block))
            continue;
        enum depth_choice own = depth_for_stall(pool, look->stall_ms, elapsed_ms);
        choice = MAX(choice, own);
        if (is_proof_due(depth, pool, look->stall_ms) ||
            (provable && pool->timing.stalled_ms >= PROOF_QUIET_MS &&
             pool->timing.stalled_ms < look->stall_ms))
            choice = MAX(choice, DEPTH_WAITS);
    }
    if (look->snapshot->for_report)
        return DEPTH_WAITS;
    return look->thorough ? MAX(choice, DEPTH_WAITS) : choice;
}

bool depth_allows_report(const struct depth *depth, int64_t now_ms)
{
    return now_ms >= depth->report_due_ms;
}

void depth_note_news(struct depth *depth, enum news news, int64_t now_ms)
{
    if (news == NEWS_REPORTED) {
        depth->report_patience_ms = depth->proof_patience_ms = 0;
    } else if (depth->wants_report && news == NEWS_NONE) {
        depth->report_patience_ms = MIN(
            MAX(2 * depth->report_patience_ms, FIRST_REPORT_PATIENCE_MS), LAST_REPORT_PATIENCE_MS);
        depth->report_due_ms = now_ms + depth->report_patience_ms;
    }
    depth->wants_report = news == NEWS_NEEDS_SAMPLES;
}
