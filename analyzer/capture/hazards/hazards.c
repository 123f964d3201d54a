#include "capture/hazards/hazards.h"

#include "base/hash.h"
#include "base/scoped.h"
#include "capture/hazards/candidate.h"
#include "capture/pools/described/described.h"
#include "capture/pools/native/naming.h"
#include "capture/threads/recorded_waits.h"
#include "capture/threads/wait_frames.h"
#include "capture/waits/awaits.h"

#include <stdlib.h>
#include <utlist.h>

static const char EVIDENCE[] =
    "the worker submitted to its own pool, then waited, and another worker woke it";

void hazards_deinit(struct hazards *hazards)
{
    id_table_clear(&hazards->reported, NULL);
}

bool hazards_are_latched(const struct record_cache *records)
{
    FOR_EACH(state, reader_header(records->reader)->latch_states, RECORD_LATCHES)
        if (*state == LATCH_FULL)
            return true;
    return false;
}

/* By the user's own lines, out to the function that both submitted and waited: the innermost may be
 * in a helper that all tasks use, and those further out differ with each level of a recursion. */
static uint64_t hazard_id(const struct stack *wait, const struct stack *submit)
{
    enum { MOST_LINES = 3 };
    uint64_t id = HASH_SEED;
    for (size_t i = 0, lines = 0; i < wait->depth && lines < MOST_LINES; i++) {
        const struct frame *frame = &wait->frames[i];
        if (frame->library)
            continue;
        id = frame->file ? hash_number(hash_text(id, frame->file), frame->line)
                         : hash_number(id, frame->offset);
        lines++;
        if (frame->function && stack_find(submit, frame->function))
            break;
    }
    return id;
}

static bool was_there(const struct thread_record *recorded, uint64_t clock)
{
    return recorded->slot.born <= clock && (!recorded->slot.died || recorded->slot.died > clock);
}

static uint64_t creation_of(const struct slot *slot)
{
    return hash_number(hash_number(slot->routine, slot->created_at), slot->created_depth);
}

static bool is_known_worker(const struct hazard_candidate *candidate,
                            const struct thread_record *other)
{
    const struct latch *latch = candidate->latch;
    if (latch->pool.key)
        return other->slot.assignment.pool_born == latch->pool.born;
    if (latch->is_library_submit && !latch->library_pool)
        return other->slot.routine == latch->routine;
    const struct short_wait *idle = recent_wait_at(other, latch->spare_idle);
    if (!idle)
        return other == candidate->waiter || other == candidate->spare;
    return idle->object == shorten_wait(latch->spare_idle).object ||
           !candidate_shares_queue(candidate);
}

/* A thread that has not idled yet counts if it was created just as a known worker was. */
static int count_workers(const struct hazard_candidate *candidate)
{
    const struct record_cache *records = candidate->records;
    const struct latch *latch = candidate->latch;
    const struct thread_record *other;
    struct id_table creations = {0};
    DL_FOREACH(records->threads, other)
        if (!latch->pool.key && is_known_worker(candidate, other))
            ID_TABLE_GET(&creations, creation_of(&other->slot), bool);

    int count = 0;
    DL_FOREACH(records->threads, other) {
        bool is_alike = !recent_wait_at(other, latch->spare_idle) &&
                        id_table_find(&creations, creation_of(&other->slot));
        count += was_there(other, latch->clock) && (is_alike || is_known_worker(candidate, other));
    }
    id_table_clear(&creations, NULL);
    return count;
}

static struct pool *described_at_risk(const struct hazard_candidate *candidate)
{
    struct pool_entry entry = candidate->latch->pool;
    entry.name[POOL_NAME_BYTES - 1] = '\0';
    if (!candidate->latch->await.count && !candidate_waited_for_task(candidate))
        return NULL;
    struct pool *pool = described_pool(candidate->look, &entry);
    return pool->max_workers || !pool->can_grow ? pool : NULL;
}

static struct pool *native_at_risk(const struct hazard_candidate *candidate)
{
    struct snapshot *snapshot = candidate->look->snapshot;
    const struct thread *waiter = snapshot_thread(snapshot, candidate->latch->tid);
    const struct frame *loop =
        waiter && waiter->managed ? NULL : candidate_waited_for_own_pool(candidate);
    if (!loop)
        return NULL;
    if (waiter && waiter->pool && !waiter->pool->tentative)
        return waiter->pool;
    uint64_t id = hash_number(candidate->latch->routine, loop->offset);
    struct pool *pool = snapshot_pool(snapshot, id);
    if (pool)
        return pool;
    struct pool_label label = {0};
    label_pool_by_stack(&label, candidate->look, waiter, candidate->stacks[MOMENT_WAIT], loop);
    pool = snapshot_add_pool(snapshot, id, arena_strdup(&snapshot->arena, label.name));
    pool->library = label.library;
    pool->stopgap = label.stopgap;
    return pool;
}

static struct hazard_candidate read_candidate(const struct latch *latch,
                                              const struct record_cache *records,
                                              struct look_context *look)
{
    struct hazard_candidate candidate = {look, latch, records,
                                         record_cache_find(records, latch->tid),
                                         .spare = record_cache_find(records, latch->spare_tid)};
    for (int moment = 0; moment < STACK_MOMENTS; moment++) {
        const struct stack_copy *copy = &latch->stacks[moment];
        if (copy->ticket == latch->ticket)
            candidate.stacks[moment] = stacks_of_copy(look->stacks, copy->frame, copy->bytes,
                                                      MIN(copy->size, sizeof copy->bytes));
    }
    candidate.wait = latch->await.count ? await_kind(&latch->await)
                                        : frames_wait_kind(candidate.stacks[MOMENT_WAIT],
                                                           event_wait_kind(latch->event));
    return candidate;
}

static void judge(struct hazards *hazards, const struct hazard_candidate *candidate)
{
    const struct latch *latch = candidate->latch;
    struct look_context *look = candidate->look;
    const struct stack *wait = candidate->stacks[MOMENT_WAIT];
    bool proven = latch->await.count;
    const struct stack *submit = proven ? stacks_of_call(look->stacks, latch->submitted_at)
                                        : candidate->stacks[MOMENT_SUBMIT];
    uint64_t id = wait ? hazard_id(wait, submit) : 0;
    if (!wait || id_table_find(&hazards->reported, id))
        return;
    struct pool *pool = latch->pool.key ? described_at_risk(candidate) : native_at_risk(candidate);
    if (!pool)
        return;
    ID_TABLE_GET(&hazards->reported, id, bool);

    const struct thread *thread = snapshot_thread(look->snapshot, latch->tid);
    struct hazard *hazard = ARENA_NEW(&look->snapshot->arena, struct hazard);
    *hazard = (struct hazard){
        .pool = pool,
        .workers = MAX(count_workers(candidate), pool->worker_count),
        .tid = thread ? thread->tid : latch->tid,
        /* Some libraries build their wait for a result on a lock. */
        .wait = candidate->wait == WAIT_LOCK ? WAIT_RESULT : candidate->wait,
        .stack = wait,
        .submitted_at = submit,
        .inferred_from = proven ? NULL : EVIDENCE,
    };
    DL_APPEND(look->snapshot->hazards, hazard);
}

void hazards_judge(struct hazards *hazards, const struct record_cache *records,
                   struct look_context *look)
{
    if (!hazards_are_latched(records))
        return;
    SCOPED_FREE struct latch *latch = aligned_alloc(_Alignof(struct latch), sizeof *latch);
    for (int i = 0; i < RECORD_LATCHES; i++) {
        if (reader_header(records->reader)->latch_states[i] != LATCH_FULL)
            continue;
        READ_RECORD(records->reader, latches[i], latch);
        reader_free_latch(records->reader, i);
        struct hazard_candidate candidate = read_candidate(latch, records, look);
        judge(hazards, &candidate);
    }
}
