#include "runtimes/jvm/executors.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "runtimes/jvm/queues.h"
#include "runtimes/managed/guess.h"

struct executor {
    struct object object;
    struct pool *pool;
    struct executor *next;
    UT_hash_handle hh;
};

/* JDK 19 moved a platform thread's fields into an object of their own. */
static struct object fields_of(struct object thread)
{
    struct object holder = object_get(thread, "holder");
    return object_is(holder, "java/lang/Thread$FieldHolder") ? holder : thread;
}

static bool is_worker_of(struct object candidate, struct object thread)
{
    /* Tomcat has a copy of the class in a package of its own. */
    return object_get(candidate, "thread").address == thread.address &&
           object_is(candidate, "*/ThreadPoolExecutor$Worker");
}

/* A thread factory may wrap the worker in runnables of its own, or keep it in a subclass. */
static struct object find_wrapped(struct object wrapper, struct object thread, int wrappers_left)
{
    enum { MAX_FIELDS_OF_A_WRAPPER = 8 };
    if (is_worker_of(wrapper, thread))
        return wrapper;
    const struct type *type = wrapper.type;
    if (wrappers_left && type && type->field_count <= MAX_FIELDS_OF_A_WRAPPER) {
        for (size_t i = 0; i < type->field_count; i++) {
            struct object found =
                find_wrapped(object_get(wrapper, type->fields[i].name), thread, wrappers_left - 1);
            if (found.type)
                return found;
        }
    }
    return object_at(wrapper.heap, 0);
}

static struct object find_worker(struct object thread)
{
    enum { MAX_WRAPPERS = 2 };
    struct object fields = fields_of(thread);
    struct object task = object_get(fields, fields.address == thread.address ? "target" : "task");
    return find_wrapped(task.type ? task : thread, thread, MAX_WRAPPERS);
}

enum { STATUS_RUNNABLE = 0x4, STATUS_ENTERS_MONITOR = 0x400 };

static int64_t status_of(const struct java_thread *java)
{
    return object_number(fields_of(java->object), "threadStatus");
}

/* A runnable thread that the kernel has put to sleep inside the JVM waits for the collector. */
static bool is_waiting(const struct java_thread *java)
{
    return java->thread->wait.kind != WAIT_NONE &&
           (java->in_native_code || !(status_of(java) & STATUS_RUNNABLE));
}

static void describe_thread_pool(struct pool *pool, struct object executor)
{
    enum { WORKER_COUNT_MASK = (1 << 29) - 1 };
    bool scheduled = object_is(executor, "java/util/concurrent/ScheduledThreadPoolExecutor");
    int64_t core = object_number(executor, "corePoolSize");
    int64_t maximum = scheduled ? MAX(core, 1) : object_number(executor, "maximumPoolSize");
    int64_t counted = object_number(object_get(executor, "ctl"), "value") & WORKER_COUNT_MASK;
    pool->library = scheduled ? "ScheduledThreadPoolExecutor" : "ThreadPoolExecutor";
    pool->stopgap = "raise the executor's core pool size";
    pool->max_workers = maximum < WORKER_COUNT_MASK ? (int)MAX(maximum, 0) : 0;
    /* It adds a worker only when a task is submitted, never because one waits. */
    pool->can_grow = counted > pool->worker_count;
    pool->progress += object_number(executor, "completedTaskCount");
}

static void describe_executor(struct executors *executors, const struct executor *executor)
{
    struct pool *pool = executor->pool;
    struct backlog backlog = queues_measure(executor->object);
    if (backlog.due > 0 && pool_is_all_blocked(pool))
        backlog.due -= MIN(queues_count_cancelled(executor->object), backlog.due);
    pool->queued = backlog.due;
    pool->progress += backlog.movement;
    executors->timer_pending |= backlog.has_later && !pool_is_all_blocked(pool);
    executors->task_waits |= pool_count(pool, ACTIVITY_BLOCKED) > 0;
    if (!object_is(executor->object, "java/util/concurrent/ForkJoinPool")) {
        describe_thread_pool(pool, executor->object);
        return;
    }
    pool->library = "ForkJoinPool";
    pool->stopgap = "raise the pool's parallelism, or block through ForkJoinPool.managedBlock";
}

/* The collector moves the executor, so it is known by its first worker. */
static struct pool *pool_of(struct executors *executors, struct hotspot *vm,
                            struct snapshot *snapshot, struct object object,
                            const struct java_thread *worker)
{
    struct executor *executor;
    HASH_FIND(hh, executors->all, &object.address, sizeof object.address, executor);
    if (executor)
        return executor->pool;

    struct arena *arena = &snapshot->arena;
    const char *name = hotspot_text(vm, arena, object_get(worker->object, "name"));
    executor = ARENA_NEW(arena, struct executor);
    executor->object = object;
    executor->pool = snapshot_add_pool(
        snapshot, hash_number(hash_text(HASH_SEED, "executor"), worker->thread->inner_tid),
        guess_pool_name(arena, name ? name : worker->thread->name));
    HASH_ADD(hh, executors->all, object.address, sizeof object.address, executor);
    return executor->pool;
}

static void enlist(struct executors *executors, struct hotspot *vm, struct snapshot *snapshot,
                   const struct java_thread *java)
{
    bool forks = object_is(java->object, "java/util/concurrent/ForkJoinWorkerThread");
    struct object worker = forks ? java->object : find_worker(java->object);
    struct object executor = object_get(worker, forks ? "pool" : "this$0");
    if (!executor.type)
        return;

    /* A ThreadPoolExecutor's worker is a lock, which it holds while it runs a task. */
    bool in_task = forks ? object_get(java->object, "parkBlocker").address != executor.address
                         : object_number(worker, "state") > 0;
    struct pool *pool = pool_of(executors, vm, snapshot, executor, java);
    enum activity waiting = in_task ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
    pool_add_worker(pool, java->thread, is_waiting(java) ? waiting : ACTIVITY_RUNNING);
    /* One task of a parallel stream is many elements, and their ends leave no trace. */
    pool->progress +=
        forks ? java->thread->kernel.wakeups : (uint64_t)object_number(worker, "completedTasks");
}

bool executors_read(struct executors *executors, struct hotspot *vm, struct snapshot *snapshot)
{
    *executors = (struct executors){0};
    heap_trim(&vm->heap);
    executors->threads = hotspot_threads(vm, snapshot, &executors->thread_count);
    FOR_EACH(java, executors->threads, executors->thread_count)
        if (!java->thread->pool)
            enlist(executors, vm, snapshot, java);

    struct executor *first = executors->all;
    for (struct executor *executor = first; executor; executor = executor->next) {
        describe_executor(executors, executor);
        executor->next = executor->hh.next;
    }
    HASH_CLEAR(hh, executors->all);
    executors->all = first;
    return executors->thread_count > 0;
}

static bool is_owned_lock(struct object blocker)
{
    return object_is(blocker, "java/util/concurrent/locks/Reentrant*Lock$Sync");
}

int executors_count_lock_waiters(const struct executors *executors)
{
    int count = 0;
    FOR_EACH(java, executors->threads, executors->thread_count)
        count += status_of(java) & STATUS_ENTERS_MONITOR ||
                 is_owned_lock(object_get(java->object, "parkBlocker"));
    return count;
}

/* What lies beyond a race with another future, or with a timeout, does not need this task. */
static bool has_other_way(struct object object)
{
    if (object_is(object, "java/util/concurrent/CompletableFuture$@(Or*|AnyOf)"))
        return true;
    enum { MAX_DEPENDENTS = 64 };
    struct object dependent = object_get(object, "stack");
    for (int i = 0; dependent.type && i < MAX_DEPENDENTS; i++) {
        if (object_is(object_get(dependent, "fn"), "*/CompletableFuture$Canceller"))
            return true;
        dependent = object_get(dependent, "next");
    }
    /* A program's own task may have fields by the names that are followed. */
    return !object_length(object) &&
           !object_is(object, "java/util/concurrent/@(CompletableFuture?($*)|*$QueueingFuture)");
}

static void trace_wait(struct hotspot *vm, struct snapshot *snapshot, const struct reach *reach,
                       const struct java_thread *java, struct testimony *testimony)
{
    struct object blocker = object_get(java->object, "parkBlocker");
    bool is_future = object_is(blocker, "java/util/concurrent/@(FutureTask|*$Signaller)");
    bool is_lock = is_owned_lock(blocker);
    if (!is_future && !is_lock)
        return;
    if (testimony->wait == WAIT_NONE)
        testimony->wait = is_lock ? WAIT_LOCK : WAIT_RESULT;

    const struct thread *other = hotspot_thread_of(
        vm, snapshot, object_get(blocker, is_lock ? "exclusiveOwnerThread" : "runner"));
    const struct pool *pool = reach_origin(reach, blocker.address);
    if (other)
        testimony->awaited_thread = other->inner_tid;
    else if (pool)
        testimony->awaited_pool = pool->id;
}

void executors_trace_waits(const struct executors *executors, struct hotspot *vm,
                           struct inquiry *inquiry, struct snapshot *snapshot)
{
    /* From a task to the future that it completes, and on to those that depend on that one. */
    static const char *const COMPLETES[] = {"dep", "stack", "next", "base", "task", NULL};
    SCOPED(reach_deinit) struct reach reach;
    reach_init(&reach, COMPLETES, has_other_way);
    for (const struct executor *executor = executors->all; executor; executor = executor->next)
        if (pool_is_all_blocked(executor->pool))
            queues_follow(executor->object, &reach, executor->pool);
    FOR_EACH(java, executors->threads, executors->thread_count)
        trace_wait(vm, snapshot, &reach, java, inquiry_testimony(inquiry, java->thread));
}
