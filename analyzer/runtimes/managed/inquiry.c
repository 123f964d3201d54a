#include "runtimes/managed/inquiry.h"

#include "base/clock.h"
#include "base/macros.h"
#include "runtimes/managed/guess.h"
#include "runtimes/managed/heap.h"
#include "runtimes/managed/waits.h"

#include <libiberty/libiberty.h>

/* The pause between questions that show nothing new doubles from the first to the last. */
enum { FIRST_PATIENCE_MS = 1000, LAST_PATIENCE_MS = 64000 };

struct jam {
    uint64_t pool_id, progress;
    int64_t since_ms;
    bool current, all_blocked;
    bool heard; /* the runtime has been asked since the jam began to matter */
    UT_hash_handle hh;
};

static void drop_old_jams(struct inquiry *inquiry)
{
    struct jam *jam, *next;
    HASH_ITER(hh, inquiry->jams, jam, next) {
        if (jam->current) {
            jam->current = false;
        } else {
            HASH_DEL(inquiry->jams, jam);
            free(jam);
        }
    }
}

void inquiry_init(struct inquiry *inquiry, const struct runtime *runtime)
{
    *inquiry = (struct inquiry){.runtime = runtime, .witnesses.entry_size = sizeof(struct witness)};
    arena_init(&inquiry->answer);
}

void inquiry_deinit(struct inquiry *inquiry)
{
    memos_deinit(&inquiry->witnesses);
    arena_deinit(&inquiry->answer);
    drop_old_jams(inquiry);
}

bool has_thread_named(const struct snapshot *snapshot, const char *pattern)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (matches(thread->name, pattern))
            return true;
    return false;
}

struct witness *inquiry_witness(const struct inquiry *inquiry, const struct thread *thread)
{
    struct witness *first = inquiry->witnesses.entries;
    return first + (thread - first->memo.thread);
}

struct testimony *inquiry_testimony(const struct inquiry *inquiry, const struct thread *thread)
{
    return &inquiry_witness(inquiry, thread)->testimony;
}

struct testimony *inquiry_hear(struct inquiry *inquiry, const struct thread *thread,
                               const struct stack *stack)
{
    struct testimony *testimony = inquiry_testimony(inquiry, thread);
    testimony->stack = stack->depth ? stack : NULL;
    testimony->stack_hash = stack_hash(stack);
    waits_name_call(inquiry->runtime, testimony);
    return testimony;
}

static struct jam *jam_of(const struct inquiry *inquiry, const struct pool *pool)
{
    struct jam *jam = NULL;
    if (pool)
        HASH_FIND(hh, inquiry->jams, &pool->id, sizeof pool->id, jam);
    return jam;
}

/* These clocks keep up with the watcher's, so that the stacks are there when it reports. */
static void time_jams(struct inquiry *inquiry, const struct pool *pools, int64_t now_ms)
{
    for (const struct pool *pool = pools; pool; pool = pool->next) {
        struct jam *jam = jam_of(inquiry, pool);
        /* A worker that is caught running may be a poller between two naps. */
        bool goes_on = jam && jam->progress == pool->progress && !pool_count(pool, ACTIVITY_IDLE);
        if (pool->queued == 0 || (!goes_on && !pool_is_all_blocked(pool)))
            continue;
        if (!jam) {
            jam = xcalloc(1, sizeof *jam);
            jam->pool_id = pool->id;
            HASH_ADD(hh, inquiry->jams, pool_id, sizeof jam->pool_id, jam);
        }
        if (!goes_on) {
            jam->progress = pool->progress;
            jam->since_ms = now_ms;
            jam->heard = false;
        }
        jam->all_blocked = pool_is_all_blocked(pool);
        jam->current = true;
    }
    drop_old_jams(inquiry);
}

/* Whether a waiting thread has run since its stack was last taken. */
static bool is_unheard(const struct inquiry *inquiry, const struct thread *thread)
{
    return thread->wait.kind != WAIT_NONE &&
           !testimony_is_fresh(inquiry_testimony(inquiry, thread), thread);
}

static bool is_ripe(const struct jam *jam, const struct thread *worker, int64_t now_ms,
                    int64_t stall_ms)
{
    /* The watcher reads its clock earlier in a look, on a loaded machine much earlier. So it has
     * the last word on a worker that stands still. */
    enum { SLACK_MS = 50 };
    int64_t age_ms = now_ms - jam->since_ms;
    return jam->all_blocked && (age_ms + SLACK_MS >= stall_ms ||
                                (worker->still_ms >= stall_ms && age_ms >= stall_ms / 4));
}

static bool is_worth_asking(struct inquiry *inquiry, struct look_context *look, bool pools_known)
{
    int64_t now_ms = monotonic_ms();
    bool curious = !pools_known && guess_has_suspects(inquiry, look), urgent = false;
    bool may_hang = !pools_known || inquiry->task_waits || inquiry->lock_waiters > 1;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        struct jam *jam = jam_of(inquiry, thread->pool);
        bool jammed = jam && is_ripe(jam, thread, now_ms, look->stall_ms);
        if (jammed && !jam->heard) {
            jam->heard = true;
            inquiry->patience_ms = 0;
            urgent = true;
        }
        bool idle = thread->pool && thread->activity == ACTIVITY_IDLE;
        bool wanted =
            look->thorough && may_hang && !idle && !inquiry->runtime->is_service(thread->name);
        curious |= (jammed || wanted) && is_unheard(inquiry, thread);
    }
    return curious && (urgent || now_ms - inquiry->asked_ms >= inquiry->patience_ms);
}

static void ask(struct inquiry *inquiry, struct look_context *look, bool pools_known)
{
    struct snapshot *snapshot = look->snapshot;
    struct testimony *before =
        ARENA_ARRAY(&snapshot->arena, struct testimony, snapshot->thread_count);
    int64_t now_ms = monotonic_ms();
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct testimony *testimony = inquiry_testimony(inquiry, thread);
        before[thread - snapshot->threads] = *testimony;
        *testimony = (struct testimony){
            .given_ms = now_ms, .wakeups = thread->kernel.wakeups, .expires = thread->wait.expires};
    }

    arena_deinit(&inquiry->answer);
    arena_init(&inquiry->answer);
    struct error error = {"a core file cannot be asked"};
    bool answered = target_is_live(look->target) && inquiry->runtime->ask(inquiry, look, &error);
    inquiry->refusal = answered ? (struct error){0} : error;
    if (pools_known)
        inquiry->runtime->trace_waits(inquiry, look);

    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct testimony *now = inquiry_testimony(inquiry, thread);
        const struct testimony *old = &before[thread - snapshot->threads];
        const struct jam *jam = jam_of(inquiry, thread->pool);
        if (jam && old->given_ms >= jam->since_ms && now->stack &&
            now->stack_hash == old->stack_hash)
            now->retries = old->retries + (now->wakeups != old->wakeups);
    }
    inquiry->asked_ms = monotonic_ms();
    inquiry->patience_ms = MIN(MAX(2 * inquiry->patience_ms, FIRST_PATIENCE_MS), LAST_PATIENCE_MS);
}

/* A worker that polls has run since it was heard, but in a jam it is still in the same task. */
static bool still_holds(const struct inquiry *inquiry, const struct thread *thread)
{
    const struct testimony *testimony = inquiry_testimony(inquiry, thread);
    const struct jam *jam = jam_of(inquiry, thread->pool);
    return testimony_is_fresh(testimony, thread) ||
           (jam && testimony->given_ms >= jam->since_ms && testimony->in_task &&
            testimony->expires == thread->wait.expires);
}

static void add_caveats(const struct inquiry *inquiry, struct snapshot *snapshot,
                        const char *unreadable)
{
    const char *name = inquiry->runtime->name, *refusal = inquiry->refusal.message;
    if (unreadable)
        snapshot_add_caveat(
            snapshot,
            arena_printf(&snapshot->arena, "%s queues cannot be seen: %s", name, unreadable),
            false);
    if (*refusal)
        snapshot_add_caveat(
            snapshot, arena_printf(&snapshot->arena, "%s stacks cannot be seen: %s", name, refusal),
            unreadable != NULL);
}

void inquiry_look(void *state, struct look_context *look)
{
    struct inquiry *inquiry = state;
    int64_t began_ms = monotonic_ms(); /* the first reading is slow */
    struct snapshot *snapshot = look->snapshot;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        thread->managed = true;
    memos_update(&inquiry->witnesses, snapshot);

    struct error error = {0};
    struct pool *last_foreign = snapshot->pools ? snapshot->pools->prev : NULL;
    enum reading reading = inquiry->runtime->read_pools(inquiry, look, &error);
    if (reading == READING_TOO_EARLY)
        return;
    struct pool **own_pools = last_foreign ? &last_foreign->next : &snapshot->pools;
    bool pools_known = reading == READING_DONE;

    waits_track(inquiry, look->target, *own_pools);
    time_jams(inquiry, *own_pools, began_ms);
    if (is_worth_asking(inquiry, look, pools_known))
        ask(inquiry, look, pools_known);
    if (!pools_known)
        guess_pools(inquiry, snapshot);

    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (still_holds(inquiry, thread))
            waits_describe(inquiry, thread);
    waits_give_needs(inquiry, look);
    add_caveats(inquiry, snapshot, pools_known ? NULL : error.message);
}
