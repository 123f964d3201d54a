#include "hazards/hazards.h"

#include "base/hash.h"
#include "base/scoped.h"
#include "pools/described/described.h"
#include "pools/inferred/credit.h"
#include "pools/inferred/hints.h"
#include "pools/inferred/loop.h"
#include "threads/memory.h"
#include "threads/recorded_waits.h"
#include "threads/wait_frames.h"
#include "waits/awaits.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

static const char EVIDENCE[] =
    "the worker submitted to its own pool, then waited, and another worker woke it";

struct sighting {
    uint64_t id;
    UT_hash_handle hh;
};

struct hearing {
    const struct inference *inference;
    struct look_context *look;
    const struct latch *latch;
    const struct thread_record *waiter, *waker;
    const struct stack *stack;
};

void hazards_deinit(struct hazards *hazards)
{
    struct sighting *sighting, *next;
    HASH_ITER(hh, hazards->sightings, sighting, next) {
        HASH_DEL(hazards->sightings, sighting);
        free(sighting);
    }
}

bool hazards_are_latched(const struct record_cache *records)
{
    FOR_EACH(state, reader_header(records->reader)->latch_states, RECORD_LATCHES)
        if (*state == LATCH_FULL)
            return true;
    return false;
}

/* The innermost lines of the user's own code, since the first may be in a helper that all use. */
static uint64_t place_of(const struct hearing *hearing)
{
    enum { LINES = 3 };
    uint64_t lines[LINES] = {0};
    size_t count = 0;
    for (size_t i = 0; hearing->stack && i < hearing->stack->depth && count < LINES; i++) {
        const struct frame *frame = &hearing->stack->frames[i];
        if (!frame->library && (!count || frame->offset != lines[count - 1]))
            lines[count++] = frame->offset;
    }
    return hash_bytes(UNTAGGED(hearing->latch->submit.place), lines, sizeof lines);
}

static bool is_new(struct hazards *hazards, const struct hearing *hearing)
{
    uint64_t id = place_of(hearing);
    struct sighting *sighting;
    HASH_FIND(hh, hazards->sightings, &id, sizeof id, sighting);
    if (sighting)
        return false;
    sighting = xcalloc(1, sizeof *sighting);
    sighting->id = id;
    HASH_ADD(hh, hazards->sightings, id, sizeof id, sighting);
    return true;
}

static bool was_there(const struct thread_record *recorded, uint64_t clock)
{
    return recorded->slot->born <= clock && (!recorded->slot->died || recorded->slot->died > clock);
}

static bool is_colleague(const struct hearing *hearing, const struct thread_record *other)
{
    const struct pool_entry *entry = &hearing->latch->pool;
    if (entry->key)
        return other->slot->assignment.pool_born == entry->born;
    if (hearing->latch->submit.subject >> TAG_SHIFT != EVENT_SUBMIT)
        return other->home == hearing->waiter->home;
    return other->slot->routine == hearing->waiter->slot->routine &&
           other->served == hearing->waiter->served;
}

static int count_workers(const struct hearing *hearing)
{
    int count = 0;
    for (const struct thread_record *other = hearing->inference->records->threads; other;
         other = other->next)
        count += was_there(other, hearing->latch->clock) && is_colleague(hearing, other);
    return count;
}

static struct pool *described_at_risk(const struct hearing *hearing)
{
    const struct latch *latch = hearing->latch;
    struct pool_entry entry = latch->pool;
    entry.name[POOL_NAME_BYTES - 1] = '\0';
    if (!latch->await.count && !hearing->waker)
        return NULL;
    struct pool *pool = described_pool(hearing->look, &entry);
    return pool->max_workers || !pool->can_grow ? pool : NULL;
}

/* For a pool that was gone before any look. It starts its threads within a submit, and runs tasks
 * one call further into Qt than a plain QThread runs its own code. */
static bool was_started_by_qt_pool(const struct hearing *hearing, uint64_t pool)
{
    const struct slot *slot = hearing->waiter->slot;
    const struct thread_record *creator =
        record_cache_find(hearing->inference->records, slot->creator_tid);
    bool within_submit = false;
    for (size_t i = 0; creator && i < creator->tally_count; i++) {
        const struct tally *submit = &creator->tallies[i];
        within_submit |= submit->event == EVENT_SUBMIT && submit->object == pool &&
                         submit->site.first <= slot->creator_seq + NEXT_FEW &&
                         slot->creator_seq < submit->site.last;
    }
    size_t qt_frames = 0;
    for (size_t i = hearing->stack->depth; i-- && hearing->stack->frames[i].library;) {
        const struct frame *frame = &hearing->stack->frames[i];
        qt_frames += !frame->inlined && frame->module && strstr(frame->module, "/libQt");
    }
    return within_submit && qt_frames > 1;
}

/* Its tasks begin and end unseen, so the submit must have come from the task that waits. */
static struct pool *library_at_risk(const struct hearing *hearing)
{
    const struct latch *latch = hearing->latch;
    const struct stack *site = stacks_of_call(hearing->look->stacks, UNTAGGED(latch->submit.place));
    const struct frame *submitter = stack_culprit(site);
    uint64_t id = UNTAGGED(latch->submit.subject);
    if (!submitter || !submitter->function || !stack_find(hearing->stack, submitter->function))
        return NULL;
    /* All of oneTBB's arenas have the same workers, which leave one as soon as it is empty. */
    bool is_tbb = memory_is_in(hearing->look->target, hearing->waiter->slot->routine, "libtbb*");
    uint64_t served = hearing->waiter->served;
    if (!is_tbb && !(served ? served == id : was_started_by_qt_pool(hearing, id)))
        return NULL;
    struct snapshot *snapshot = hearing->look->snapshot;
    struct pool *pool = snapshot_pool(snapshot, id);
    if (!pool) {
        const char *type = is_tbb ? "task_arena" : "QThreadPool";
        pool = snapshot_add_pool(snapshot, id, arena_printf(&snapshot->arena, "%s %#lx", type, id));
        pool->library = is_tbb ? "oneTBB" : type;
    }
    return pool;
}

static bool was_made_for_it(const struct hearing *hearing)
{
    const struct slot *waker = hearing->waker->slot;
    return waker->creator_tid == hearing->waiter->tid &&
           waker->creator_seq >= hearing->latch->submit.last;
}

static struct pool *inferred_at_risk(const struct hearing *hearing)
{
    struct look_context *look = hearing->look;
    const struct thread_record *waiter = hearing->waiter;
    const struct queue *queue = inference_queue(hearing->inference, waiter->home);
    const struct tally *submit = thread_record_tally(waiter, &hearing->latch->submit);
    const struct tally *wait = thread_record_tally(waiter, &hearing->latch->wait);
    const struct bell *bell = census_bell(&hearing->inference->census, hearing->latch->lock.waited);
    const struct thread *thread = snapshot_thread(look->snapshot, waiter->tid);
    if (!queue || !submit || queue->foreign || (thread && thread->managed) ||
        hearing->waker->home != queue->id || was_made_for_it(hearing) || (bell && bell->idled) ||
        (wait && wait->idles))
        return NULL;
    /* The latched lock may be that of the tasks, and the next one that of the condvar. */
    const struct tally *next = submit + (submit + 1 < waiter->tallies + waiter->tally_count);
    bool submits = submit->feeds == queue->id ||
                   (next->feeds == queue->id && next->site.signalled == submit->site.woke_later) ||
                   (submit->may_feed && hint_of_call(look, submit->caller) == HINT_SUBMITS);
    /* With a worker to spare, what is submitted is taken. The releases of a lock are not. */
    bool keeps_up = 2 * queue->books.takes >= queue->books.submits;
    if (!submits || !keeps_up || !queue_is_credible(queue, look, hearing->stack))
        return NULL;
    struct pool *pool = snapshot_pool(look->snapshot, queue->id);
    const struct thread model = {.name = thread ? thread->name : NULL, .stack = hearing->stack};
    if (!pool)
        return queue_new_pool(queue, look, &model);
    name_pool_after(pool, look, &model);
    return pool;
}

static struct pool *pool_at_risk(const struct hearing *hearing)
{
    if (hearing->latch->pool.key)
        return described_at_risk(hearing);
    if (!hearing->waiter || !hearing->waker)
        return NULL;
    return hearing->latch->submit.subject >> TAG_SHIFT == EVENT_SUBMIT ? library_at_risk(hearing)
                                                                       : inferred_at_risk(hearing);
}

static void hear(struct hazards *hazards, const struct hearing *hearing)
{
    const struct latch *latch = hearing->latch;
    struct snapshot *snapshot = hearing->look->snapshot;
    bool proven = latch->await.count;
    enum wait_kind kind = event_wait_kind(MIN(latch->wait.subject >> TAG_SHIFT, EVENTS));
    kind = proven ? await_kind(&latch->await) : frames_wait_kind(hearing->stack, kind);
    struct pool *pool = kind == WAIT_LOCK ? NULL : pool_at_risk(hearing);
    if (!pool || !is_new(hazards, hearing))
        return;

    const struct thread *thread = snapshot_thread(snapshot, latch->tid);
    struct hazard *hazard = ARENA_NEW(&snapshot->arena, struct hazard);
    *hazard = (struct hazard){
        .pool = pool,
        .workers = MAX(count_workers(hearing), pool->worker_count),
        .tid = thread ? thread->tid : latch->tid,
        .wait = kind,
        .stack = hearing->stack,
        .submitted_at = stacks_of_call(hearing->look->stacks, UNTAGGED(latch->submit.place)),
        .inferred_from = proven ? NULL : EVIDENCE,
    };
    DL_APPEND(snapshot->hazards, hazard);
}

void hazards_judge(struct hazards *hazards, const struct inference *inference,
                   struct look_context *look)
{
    const struct record_cache *records = inference->records;
    SCOPED_FREE struct latch *latch = aligned_alloc(_Alignof(struct latch), sizeof *latch);
    for (int i = 0; i < RECORD_LATCHES; i++) {
        if (reader_header(records->reader)->latch_states[i] != LATCH_FULL)
            continue;
        READ_RECORD(records->reader, latches[i], latch);
        reader_free_latch(records->reader, i);
        size_t size = MIN(latch->size, sizeof latch->stack);
        hear(hazards,
             &(struct hearing){inference, look, latch, record_cache_find(records, latch->tid),
                               record_cache_find(records, latch->waker_tid),
                               stacks_of_copy(look->stacks, latch->frame, latch->stack, size)});
    }
}
