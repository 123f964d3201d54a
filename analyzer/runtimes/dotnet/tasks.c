/* A thread that waits for a task makes an event and leaves it among the task's continuations. So
 * the continuations of a task lead to the events, and thereby the threads, that it would release.
 */
#include "runtimes/dotnet/tasks.h"

#include "base/macros.h"
#include "base/scoped.h"

enum { PAGE_BYTES = 4096, SCANNED_PAGES = 8 };

/* A word that is on the stack of some thread. */
struct word {
    uint64_t value;
    enum { WORD_OTHER, WORD_EVENT, WORD_TASK } kind;
    const struct thread *holder; /* the last that was found to hold it */
    UT_hash_handle hh;
};

/* A task, and a worker that may be running it. */
struct holding {
    struct object task;
    const struct thread *worker;
    struct holding *next;
};

struct search {
    struct heap *heap;
    struct inquiry *inquiry;
    struct arena *arena;
    struct word *words;
    struct holding *holdings;
};

static const char *const CONTINUATIONS[] = {
    "m_continuationObject", "_items", "m_task", "m_action", "_target",
    /* Timers fire on the pool, and so does the one of a Task.Delay. */
    "_shortTimers", "_longTimers", "_next", "_state", NULL};

/* What lies beyond a race with another task does not need this one. */
static bool has_other_way(struct object object)
{
    return object_is(object, "@(*WhenAny*|CompleteOnInvokePromise*)");
}

static int kind_of_word(struct object object)
{
    if (object_is(object, "SetOn@(Invoke|Countdown)Mres"))
        return WORD_EVENT;
    /* Not a promise, which anybody may complete: it has code of its own. */
    bool has_code =
        object_get(object, "m_action").type || object_is(object, "AsyncStateMachineBox*");
    return has_code && object_is(object, "Task") ? WORD_TASK : WORD_OTHER;
}

static void note_word(struct search *search, const struct thread *thread, uint64_t value)
{
    struct word *word;
    HASH_FIND(hh, search->words, &value, sizeof value, word);
    if (word && word->holder == thread)
        return;
    if (!word) {
        word = ARENA_NEW(search->arena, struct word);
        *word = (struct word){.value = value, .kind = kind_of_word(object_at(search->heap, value))};
        HASH_ADD(hh, search->words, value, sizeof value, word);
    } else if (word->kind == WORD_EVENT) {
        word->kind = WORD_OTHER; /* one of the two has a stale copy */
    }
    word->holder = thread;
    if (word->kind == WORD_TASK && thread->pool) {
        struct holding *holding = ARENA_NEW(search->arena, struct holding);
        *holding = (struct holding){object_at(search->heap, value), thread, search->holdings};
        search->holdings = holding;
    }
}

static void scan_stack(struct search *search, const struct thread *thread)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    uint64_t start = thread->kernel.sp & ~(sizeof *words - 1), at = start;
    for (int page = 0; page < SCANNED_PAGES; page++) {
        size_t size = PAGE_BYTES - at % PAGE_BYTES;
        if (!target_read(search->heap->target, at, words, size))
            return;
        at += size;
        FOR_EACH(word, words, size / sizeof *words)
            if (*word % sizeof *words == 0 && *word - start > SCANNED_PAGES * PAGE_BYTES)
                note_word(search, thread, *word);
    }
}

static const struct thread *waiter_at(const struct search *search, const struct reached *reached)
{
    struct word *word;
    HASH_FIND(hh, search->words, &reached->object.address, sizeof word->value, word);
    return word && word->kind == WORD_EVENT ? word->holder : NULL;
}

/* A worker holds the task that it runs, and those that it waits for. */
static void trace_running(const struct search *search, const struct holding *holding)
{
    SCOPED(reach_deinit) struct reach reach;
    reach_init(&reach, CONTINUATIONS, has_other_way);
    reach_from(&reach, holding->task, &reach);
    for (const struct reached *reached = reach.objects; reached; reached = reached->hh.next)
        if (waiter_at(search, reached) == holding->worker)
            return;
    for (const struct reached *reached = reach.objects; reached; reached = reached->hh.next) {
        const struct thread *waiter = waiter_at(search, reached);
        if (!waiter)
            continue;
        struct testimony *testimony = inquiry_testimony(search->inquiry, waiter);
        testimony->awaited_pool = holding->worker->pool->id;
        testimony->inferred_from =
            "the awaited tasks are queued, or on the stacks of blocked workers";
    }
}

static void trace_queued(const struct search *search, const struct thread_pool *thread_pool)
{
    SCOPED(reach_deinit) struct reach reach;
    reach_init(&reach, CONTINUATIONS, has_other_way);
    thread_pool_follow_queues(thread_pool, &reach);
    for (const struct reached *reached = reach.objects; reached; reached = reached->hh.next) {
        const struct thread *waiter = waiter_at(search, reached);
        if (!waiter)
            continue;
        struct testimony *testimony = inquiry_testimony(search->inquiry, waiter);
        testimony->awaited_pool = thread_pool->pool->id;
        testimony->inferred_from = NULL;
        if (testimony->wait == WAIT_NONE)
            testimony->wait = WAIT_RESULT;
    }
}

/* The runtime keeps this for debuggers, in the slot after InFlightData. */
struct blocking_info {
    uint64_t object;
    enum { ENTERS_MONITOR = 0, ENTERS_LOCK = 2 } kind;
};

static bool wants_lock(struct clr *clr, const struct clr_thread *managed,
                       struct blocking_info *info)
{
    if (!clr->contract.thread_locals)
        return false;
    struct heap *heap = &clr->heap;
    uint64_t locals = heap_pointer(heap, managed->address + clr->contract.thread_locals);
    uint64_t slot = locals + clr->contract.locals_in_flight + sizeof(uint64_t);
    return target_read(heap->target, heap_pointer(heap, slot), info, sizeof *info) &&
           (info->kind == ENTERS_MONITOR || info->kind == ENTERS_LOCK);
}

int tasks_count_lock_waiters(const struct thread_pool *thread_pool)
{
    int count = 0;
    struct blocking_info info;
    FOR_EACH(managed, thread_pool->threads, thread_pool->thread_count)
        count += wants_lock(thread_pool->clr, managed, &info);
    return count;
}

static pid_t lock_owner(struct clr *clr, const struct clr_thread *managed,
                        uint64_t monitor_owner_at)
{
    struct blocking_info info;
    if (!wants_lock(clr, managed, &info))
        return 0;
    if (info.kind == ENTERS_LOCK)
        return (pid_t)object_number(object_behind(&clr->heap, info.object), "_owningThreadId");
    return monitor_owner_at ? (pid_t)heap_pointer(&clr->heap, info.object + monitor_owner_at) : 0;
}

static void trace_locks(const struct thread_pool *thread_pool, struct inquiry *inquiry)
{
    struct clr *clr = thread_pool->clr;
    uint64_t monitor_owner_at = heap_number(
        &clr->heap,
        clr_static_address(clr, "ThreadBlockingInfo", "s_monitorObjectOffsetOfLockOwnerOSThreadId"),
        sizeof(int32_t));
    FOR_EACH(managed, thread_pool->threads, thread_pool->thread_count) {
        pid_t owner = lock_owner(clr, managed, monitor_owner_at);
        if (!owner || owner == managed->thread->inner_tid)
            continue;
        struct testimony *testimony = inquiry_testimony(inquiry, managed->thread);
        testimony->wait = WAIT_LOCK;
        testimony->awaited_thread = owner;
        testimony->inferred_from = NULL;
    }
}

void tasks_trace_waits(const struct thread_pool *thread_pool, struct inquiry *inquiry,
                       struct snapshot *snapshot)
{
    if (thread_pool->pool && pool_is_all_blocked(thread_pool->pool)) {
        struct search search = {&thread_pool->clr->heap, inquiry, &snapshot->arena, NULL, NULL};
        FOR_EACH(managed, thread_pool->threads, thread_pool->thread_count)
            if (managed->thread->wait.kind == WAIT_FUTEX)
                scan_stack(&search, managed->thread);
        for (const struct holding *holding = search.holdings; holding; holding = holding->next)
            trace_running(&search, holding);
        trace_queued(&search, thread_pool);
        HASH_CLEAR(hh, search.words);
    }
    trace_locks(thread_pool, inquiry);
}
