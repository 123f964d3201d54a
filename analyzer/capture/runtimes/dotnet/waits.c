#include "capture/runtimes/dotnet/waits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "capture/runtimes/dotnet/tasks.h"

enum {
    TRACE_INTERVAL_US = 500000,
    TRACE_REST_FACTOR = 200, /* tracing takes at most one part in so many of the time */
};

static pid_t lock_owner(struct dotnet_process *process, struct blocking_info info)
{
    struct heap *heap = &process->clr.heap;
    if (info.kind == ENTERS_LOCK)
        return (pid_t)object_number(object_behind(heap, info.object), "_owningThreadId");
    if (!process->monitor_owner_at)
        process->monitor_owner_at =
            heap_number(heap,
                        clr_static_address(&process->clr, "ThreadBlockingInfo",
                                           "s_monitorObjectOffsetOfLockOwnerOSThreadId"),
                        sizeof(int32_t));
    return process->monitor_owner_at
               ? (pid_t)heap_pointer(heap, info.object + process->monitor_owner_at)
               : 0;
}

static struct need *need_other(struct dotnet_process *process, const struct thread *waiter,
                               pid_t tid, const char *inferred_from)
{
    struct snapshot *snapshot = process->view->look->snapshot;
    struct thread *other = snapshot_thread(snapshot, tid);
    return other && other != waiter ? need_thread(snapshot, other, inferred_from) : NULL;
}

/* A thread waits for a class inside the runtime, with at most a helper's frame to show for it. */
static bool waits_in_runtime(const struct thread *thread)
{
    const struct stack *stack = thread->stack;
    return stack && thread->wait.object &&
           (!stack->frames->library ||
            matches(stack->frames->function, "System.Runtime.CompilerServices.*Helpers.*"));
}

static struct need *need_initialiser(struct dotnet_process *process, const struct thread *waiter)
{
    pid_t found = 0;
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads) {
        const struct thread *other = thread->facts->thread;
        if (waits_in_runtime(other) || !stack_find(other->stack, "..cctor"))
            continue;
        if (found)
            return NULL;
        found = other->inner_tid;
    }
    return need_other(process, waiter, found, "only one thread is in a static constructor");
}

/* A wait that is tried again leads to the same task for as long as no task has ended. */
static bool still_holds(const struct dotnet_thread *thread)
{
    const struct runtime_thread *facts = thread->facts;
    const struct traced_wait *traced = &thread->traced;
    return traced->sp == facts->thread->kernel.sp &&
           (traced->wakeups == facts->thread->kernel.wakeups ||
            (facts->queue && facts->queue->taken && traced->taken == facts->queue->taken));
}

static struct need *traced_need(struct dotnet_process *process, const struct dotnet_thread *thread)
{
    struct snapshot *snapshot = process->view->look->snapshot;
    const struct traced_wait *traced = &thread->traced;
    const struct thread *worker = snapshot_thread(snapshot, traced->queue_worker);
    struct need *need =
        worker && worker->pool
            ? need_pool(snapshot, worker->pool, NULL)
            : need_other(process, thread->facts->thread, traced->runner,
                         traced->is_lock
                             ? NULL
                             : "the awaited tasks are queued, or on the stacks of blocked workers");
    struct thread **coroutine = id_table_find(&process->events, traced->event);
    if (!need && coroutine && traced->event && thread->facts->thread->wait.kind != WAIT_ANY)
        return need_thread(snapshot, *coroutine,
                           "the awaited task's event is on the thread's stack");
    if (need && !traced->is_lock) {
        struct task *task = ARENA_NEW(&snapshot->arena, struct task);
        task->function = *traced->task ? arena_strdup(&snapshot->arena, traced->task) : NULL;
        need->task = task;
    }
    return need;
}

struct resource *dotnet_semaphore(struct dotnet_process *process, uint64_t address,
                                  const struct permits *known_as)
{
    bool is_new;
    struct resource *resource =
        view_resource(process->view, hash_number(HASH_SEED, address), &is_new);
    if (!is_new)
        return resource;
    resource->name = "semaphore";
    resource->library = "SemaphoreSlim";
    resource->stopgap = "give the semaphore more permits";
    int64_t maximum = object_number(object_at(&process->clr.heap, address), "m_maxCount");
    resource->size = maximum > 0 && maximum < INT32_MAX ? (int)maximum : 0;
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads)
        if (thread->facts->thread->stack && permits_overlap(&thread->permits, known_as))
            view_add_holder(process->view, resource, thread->facts->thread);
    resource->all_holders_known =
        resource->size && resource->holder_count >= (size_t)resource->size;
    resource->inferred_from = "the holders are between a Wait and a Release of the same field";
    return resource;
}

/* One that its waiter does not give back is a signal, and no store of permits. One that is
 * also awaited goes to async methods first, whose turn may need a worker. */
static struct resource *semaphore_resource(struct dotnet_process *process,
                                           const struct dotnet_thread *waiter)
{
    struct object semaphore = object_at(&process->clr.heap, waiter->traced.semaphore);
    if (!waiter->permits.gives_back || object_get(semaphore, "m_asyncHead").type)
        return NULL;
    return dotnet_semaphore(process, semaphore.address,
                            &(struct permits){.held = {waiter->permits.wanted}});
}

static void read_wait(struct dotnet_process *process, struct dotnet_thread *thread)
{
    struct thread *native = thread->facts->thread;
    struct wait *wait = &native->wait;
    struct blocking_info info = clr_blocking_info(&process->clr, thread->address);
    if (info.kind == ENTERS_MONITOR || info.kind == ENTERS_LOCK) {
        wait->kind = WAIT_LOCK;
        wait->need = need_other(process, native, lock_owner(process, info), NULL);
    } else if (waits_in_runtime(native)) {
        /* Up to .NET 9, a `lock` statement waits there too, and cannot be told apart. */
        wait->kind = WAIT_LOCK;
        wait->need = process->clr.contract.thread_locals ? need_initialiser(process, native) : NULL;
    } else if (still_holds(thread) && thread->traced.semaphore) {
        wait->resource = semaphore_resource(process, thread);
    } else if (still_holds(thread) &&
               (wait->kind == WAIT_FUTEX || wait->kind == WAIT_RESULT || wait->kind == WAIT_ALL ||
                wait->kind == WAIT_ANY || thread->traced.is_lock)) {
        wait->need = traced_need(process, thread);
        wait->kind = wait->need && wait->kind == WAIT_FUTEX ? WAIT_RESULT : wait->kind;
    }
}

void dotnet_read_waits(struct dotnet_process *process)
{
    const struct look_context *look = process->view->look;
    bool is_shown = look->thorough || look->snapshot->for_report, any_worker = false;
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads)
        any_worker |=
            thread->facts->wants_wait && (thread->facts->thread->pool || !still_holds(thread));
    int64_t began_us = monotonic_us();
    if (look->snapshot->for_report || (any_worker && began_us >= process->trace_due_us)) {
        tasks_trace_waits(process);
        int64_t rest_us = is_shown ? 0 : (monotonic_us() - began_us) * TRACE_REST_FACTOR;
        process->trace_due_us = began_us + MAX(rest_us, TRACE_INTERVAL_US);
    }
    ID_TABLE_FOR_EACH(struct dotnet_thread, thread, &process->threads)
        if (thread->facts->wants_wait && !wait_is_io(thread->facts->thread->wait.kind))
            read_wait(process, thread);
}
