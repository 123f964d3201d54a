/* A thread that waits for a task makes an event and leaves it among the task's continuations. So
 * the continuations of a task lead to the events, and thereby the threads, that it would release.
 */
#include "capture/runtimes/dotnet/tasks.h"

#include "base/scoped.h"
#include "capture/runtimes/dotnet/methods.h"
#include "capture/runtimes/managed/reach.h"

#include <stdio.h>
#include <utlist.h>

/* A word that is on the stack of some thread. */
struct stack_word {
    enum { WORD_NEW, WORD_OTHER, WORD_EVENT, WORD_TASK, WORD_SEMAPHORE, WORD_LOCK } kind;
    struct dotnet_thread *holder; /* the last that was found to hold it */
};

/* A task, and a worker that may be running it. */
struct held_task {
    struct object task;
    const struct dotnet_thread *worker;
    struct held_task *next;
};

struct task_search {
    struct dotnet_process *process;
    struct heap *heap;
    struct arena *arena;
    struct id_table words;
    struct held_task *held;
    struct dotnet_thread *scanned;
    struct reach *reach;
};

static const char *const CONTINUATIONS[] = {"m_continuationObject", "_items", "m_task", "m_action",
                                            "_target",
                                            /* Of timers, such as that of a Task.Delay. */
                                            "_shortTimers", "_longTimers", "_next", "_state", NULL};

static int kind_of_word(struct object object)
{
    if (object_is(object, "SetOn@(Invoke|Countdown)Mres"))
        return WORD_EVENT;
    if (object_is(object, "SemaphoreSlim"))
        return WORD_SEMAPHORE;
    if (object_is(object, "ReaderWriterLockSlim"))
        return WORD_LOCK;
    /* Not a promise, which anybody may complete: it has code of its own. A long-running one has a
     * thread of its own too. */
    enum { LONG_RUNNING = 0x2 };
    if (object_number(object, "m_stateFlags") & LONG_RUNNING)
        return WORD_OTHER;
    bool has_code =
        object_get(object, "m_action").type || object_is(object, "AsyncStateMachineBox*");
    return has_code && object_is(object, "Task") ? WORD_TASK : WORD_OTHER;
}

static pid_t writer_of(const struct dotnet_process *process, struct object lock)
{
    int64_t id = object_number(lock, "_writeLockOwnerId");
    uint64_t id_at = process->clr.contract.thread_id;
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads)
        if (id > 0 && id_at &&
            heap_number(lock.heap, thread->address + id_at, sizeof(int32_t)) == (uint64_t)id)
            return thread->facts->thread->inner_tid;
    return 0;
}

static bool waits_in(const struct dotnet_thread *thread, enum wait_kind kind, const char *type)
{
    const struct runtime_thread *facts = thread->facts;
    return facts->call && facts->call->kind == kind && stack_find(facts->stack, type);
}

static bool note_word(void *context, uint64_t slot, uint64_t value)
{
    (void)slot;
    struct task_search *search = context;
    struct dotnet_thread *thread = search->scanned;
    struct stack_word *word = ID_TABLE_GET(&search->words, value, struct stack_word);
    if (word->holder == thread)
        return true;
    if (word->kind == WORD_NEW)
        word->kind = kind_of_word(object_at(search->heap, value));
    else if (word->kind == WORD_EVENT)
        word->kind = WORD_OTHER; /* one of the two has a stale copy */
    word->holder = thread;

    /* Of locks and semaphores, the innermost is the one that it waits on. */
    struct traced_wait *traced = &thread->traced;
    if (word->kind == WORD_EVENT && !traced->event) {
        traced->event = value;
    } else if (word->kind == WORD_SEMAPHORE && !traced->semaphore &&
               waits_in(thread, WAIT_SEMAPHORE, "SemaphoreSlim.")) {
        traced->semaphore = value;
    } else if (word->kind == WORD_LOCK && !traced->is_lock &&
               waits_in(thread, WAIT_LOCK, "ReaderWriterLockSlim.")) {
        traced->is_lock = true;
        traced->runner = writer_of(search->process, object_at(search->heap, value));
    } else if (word->kind == WORD_TASK && thread->facts->thread->pool) {
        struct held_task *held = ARENA_NEW(search->arena, struct held_task);
        *held = (struct held_task){object_at(search->heap, value), thread, NULL};
        LL_PREPEND(search->held, held);
    }
    return true;
}

static struct dotnet_thread *waiter_at(const struct task_search *search, struct object event)
{
    const struct stack_word *word = id_table_find(&search->words, event.address);
    return word && word->kind == WORD_EVENT && !word->holder->traced.is_lock ? word->holder : NULL;
}

static void add_root(void *context, struct object task)
{
    struct task_search *search = context;
    reach_from(search->reach, task, search);
}

/* A program's own work item holds the callback and its state in fields of any name. */
static void add_item(void *context, struct object item)
{
    add_root(context, item);
    for (size_t i = 0; item.type && !object_is(item, "Task") && i < item.type->field_count; i++)
        add_root(context, object_get(item, item.type->fields[i].name));
}

static void release_waiters(struct task_search *search, pid_t runner, pid_t queue_worker)
{
    for (const struct reached *reached = search->reach->objects; reached;
         reached = reached->hh.next) {
        struct dotnet_thread *waiter = waiter_at(search, reached->object);
        if (waiter) {
            waiter->traced.runner = runner;
            waiter->traced.queue_worker = queue_worker;
        }
        waiter = waiter_at(search, object_get(reached->object, "m_continuationObject"));
        const char *name =
            waiter ? methods_name_work(&search->process->clr, search->arena, reached->object)
                   : NULL;
        if (name)
            snprintf(waiter->traced.task, sizeof waiter->traced.task, "%s", name);
    }
}

/* A worker holds the task that it runs, and those that it waits for. */
static void trace_running(struct task_search *search, const struct held_task *held)
{
    SCOPED(reach_deinit) struct reach reach;
    reach_init(search->reach = &reach, CONTINUATIONS, dotnet_has_other_way);
    add_root(search, held->task);
    bool is_awaited = false;
    for (const struct reached *reached = reach.objects; reached; reached = reached->hh.next)
        is_awaited |= waiter_at(search, reached->object) == held->worker;
    if (!is_awaited)
        release_waiters(search, held->worker->facts->thread->inner_tid, 0);
    search->reach = NULL;
}

static void trace_queued(struct task_search *search, const struct work_queue *queue)
{
    struct dotnet_process *process = search->process;
    SCOPED(reach_deinit) struct reach reach;
    reach_init(search->reach = &reach, CONTINUATIONS, dotnet_has_other_way);
    if (queue == process->pool_queue) {
        dotnet_walk_queue(process, queue, add_root, search, MAX_FOLLOWED_TASKS);
        /* A timer that is not yet due will need the pool when it is. */
        uint64_t timers =
            clr_static_address(&process->clr, "TimerQueue", "<Instances>k__BackingField");
        add_root(search, object_behind(search->heap, timers));
    } else {
        dotnet_walk_queue(process, queue, add_item, search, MAX_FOLLOWED_TASKS);
    }
    release_waiters(search, 0, queue->pool->workers->inner_tid);
    search->reach = NULL;
}

void tasks_trace_waits(struct dotnet_process *process)
{
    struct task_search search = {.process = process,
                                 .heap = &process->clr.heap,
                                 .arena = &process->view->look->snapshot->arena};
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads) {
        const struct runtime_thread *facts = thread->facts;
        thread->traced = (struct traced_wait){.wakeups = facts->thread->kernel.wakeups,
                                              .sp = facts->thread->kernel.sp,
                                              .taken = facts->queue ? facts->queue->taken : 0};
        search.scanned = thread;
        if (facts->wants_wait)
            dotnet_scan_stack(search.heap, facts->thread, note_word, &search);
    }
    const struct held_task *held;
    LL_FOREACH(search.held, held)
        trace_running(&search, held);
    const struct work_queue *queue;
    LL_FOREACH(process->view->queues, queue)
        if (queue->pool && queue->length != QUEUE_UNKNOWN)
            trace_queued(&search, queue);
    id_table_clear(&search.words, NULL);
}
