#include "pools/native/backlog.h"

#include "base/macros.h"
#include "threads/memory.h"

/* Words to follow in a task, in its closure, and in a promise or smart pointer. They are few,
 * because beyond an object's end lies whatever was there before. */
enum { TASK_WORDS = 5, CLOSURE_WORDS = 3, HANDLE_WORDS = 2 };
enum { MAX_REFERENCES = SAMPLED_TASKS * TASK_WORDS * (1 + CLOSURE_WORDS * (1 + HANDLE_WORDS)) };

/* The pointers that queued tasks lead to. */
struct references {
    struct reference {
        uint64_t from, to;
    } items[MAX_REFERENCES];
    size_t count;
};

void backlog_sample(struct backlog *backlog, uint64_t payload)
{
    if (backlog->payload_count < SAMPLED_TASKS)
        backlog->payloads[backlog->payload_count++] = payload;
}

static void gather(struct target *target, struct references *references, uint64_t object,
                   size_t level)
{
    static const size_t widths[] = {TASK_WORDS, CLOSURE_WORDS, HANDLE_WORDS};
    uint64_t words[TASK_WORDS];
    if (level == COUNT_OF(widths) ||
        !target_read(target, object, words, widths[level] * sizeof *words))
        return;
    for (size_t i = 0; i < widths[level]; i++) {
        if (words[i] <= UINT16_MAX)
            continue;
        references->items[references->count++] =
            (struct reference){object + i * sizeof *words, words[i]};
        if (memory_may_be_pointer(words[i]))
            gather(target, references, words[i], level + 1);
    }
}

static const struct references *find_references(const struct backlog *backlog,
                                                struct look_context *look)
{
    struct references *references = ARENA_NEW(&look->snapshot->arena, struct references);
    FOR_EACH(payload, backlog->payloads, backlog->payload_count)
        gather(look->target, references, *payload, 0);
    return references;
}

/* The awaited object must be the waiter's own: a future, or one that its stack holds. Otherwise it
 * may be a gate that the queued tasks will wait at in their turn. A poller is
 * taken to watch whichever of its variables a task refers to. */
static bool refer_to_wait(const struct references *references, struct roster *roster,
                          struct look_context *look, struct thread *waiter)
{
    enum { OBJECT_SIZE = 96 }; /* a mutex and a condition variable */
    look_stack(look, waiter);
    enum wait_kind kind = waiter->wait.kind;
    uint64_t object = waiter->wait.object, sp = waiter->kernel.sp;
    bool polls = kind == WAIT_SLEEP && waiter->wait.repeats;
    if ((!object && !polls) || !sp || kind == WAIT_LOCK || kind == WAIT_JOIN)
        return false;
    uint64_t size =
        memory_stack_end(look->target, sp, roster_member(roster, waiter)->birth.self) - sp;
    bool own = kind == WAIT_RESULT || object - sp < size;
    FOR_EACH(reference, references->items, references->count)
        if (polls ? reference->to - sp < size
                  : object - reference->to < OBJECT_SIZE && (own || reference->from - sp < size))
            return true;
    return false;
}

static bool has_settled(const struct look_context *look, const struct thread *thread)
{
    return look->thorough || thread->wait.repeats || thread->still_ms >= look->stall_ms / 4;
}

bool backlog_releases(const struct backlog *backlog, struct roster *roster,
                      struct look_context *look, struct thread *thread)
{
    return backlog->payload_count && thread->wait.object && has_settled(look, thread) &&
           refer_to_wait(find_references(backlog, look), roster, look, thread);
}

static bool waits_alone(const struct snapshot *snapshot, const struct thread *waiter)
{
    /* A condition variable alternates between two adjacent futexes. */
    FOR_EACH(other, snapshot->threads, snapshot->thread_count)
        if (other != waiter && other->wait.object &&
            (other->wait.object ^ waiter->wait.object) < sizeof(uint64_t))
            return false;
    return true;
}

/* Other threads are the pool's victims, or its partners in a cycle. */
static bool may_await(struct look_context *look, const struct pool *pool, struct thread *thread)
{
    return thread->pool == pool || (look->thorough && !thread->managed && thread->wait.object &&
                                    look_stack(look, thread) && thread->wait.kind == WAIT_RESULT);
}

static void add_needs(const struct backlog *backlog, struct roster *roster,
                      struct look_context *look, struct pool *pool)
{
    enum { MAX_WAITERS = 4 * SAMPLED_TASKS };
    struct snapshot *snapshot = look->snapshot;
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        if (!has_settled(look, worker))
            return;
    const struct references *references = find_references(backlog, look);
    int workers = 0, others = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        int *tried = thread->pool == pool ? &workers : &others;
        if (!thread->wait.need && may_await(look, pool, thread) && ++*tried <= MAX_WAITERS &&
            refer_to_wait(references, roster, look, thread) && waits_alone(snapshot, thread))
            thread->wait.need =
                need_pool(snapshot, pool, "a queued task refers to what the worker waits for");
    }
}

static uint64_t count_takes(const struct backlog *backlog, struct roster *roster,
                            const struct pool *pool)
{
    struct ledger *ledger = roster_ledger(roster, pool->id);
    if (pool->worker_count > ledger->workers)
        ledger->grown_look = roster->look;
    /* A new worker's first task is no progress, and it may take it a look after it appears. */
    bool growing = roster->look - ledger->grown_look <= 1;
    bool taken =
        ledger->queued > 0 && (backlog->head != ledger->head || backlog->count < ledger->queued);
    ledger->takes += taken && !growing;
    ledger->head = backlog->head;
    ledger->queued = backlog->count;
    ledger->workers = pool->worker_count;
    return ledger->takes;
}

void backlog_apply(const struct backlog *backlog, struct roster *roster, struct look_context *look,
                   struct pool *pool)
{
    pool->queued = backlog->count;
    pool->progress += count_takes(backlog, roster, pool);
    if (!backlog->count || !pool_is_all_blocked(pool))
        return;
    add_needs(backlog, roster, look, pool);
    for (struct thread *worker = pool->workers; worker; worker = worker->next)
        worker->wait.may_pace = worker->wait.kind == WAIT_SLEEP &&
                                worker->still_ms < look->stall_ms &&
                                motion_may_be_pacing(&roster_member(roster, worker)->motion);
}
