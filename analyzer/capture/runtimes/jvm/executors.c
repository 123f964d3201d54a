#include "capture/runtimes/jvm/executors.h"

#include "capture/runtimes/jvm/queues.h"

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
    struct object task = thread_task(thread);
    return find_wrapped(task.type ? task : thread, thread, MAX_WRAPPERS);
}

static void describe_thread_pool(struct work_queue *queue, struct object executor, int workers)
{
    enum { WORKER_COUNT_MASK = (1 << 29) - 1 };
    bool scheduled = object_is(executor, "java/util/concurrent/ScheduledThreadPoolExecutor");
    int64_t core = object_number(executor, "corePoolSize");
    int64_t maximum = scheduled ? MAX(core, 1) : object_number(executor, "maximumPoolSize");
    int64_t counted = object_number(object_get(executor, "ctl"), "value") & WORKER_COUNT_MASK;
    queue->library = scheduled ? "ScheduledThreadPoolExecutor" : "ThreadPoolExecutor";
    queue->stopgap =
        object_is(executor, "org/apache/tomcat/*")
            ? "raise the connector's maxThreads (server.tomcat.threads.max in Spring Boot)"
            : "raise the executor's core pool size";
    queue->max_workers = maximum < WORKER_COUNT_MASK ? (int)MAX(maximum, 0) : 0;
    /* It adds a worker only when a task is submitted, never because one waits. */
    queue->can_grow = counted > workers;
    queue->taken += object_number(executor, "completedTaskCount");
    /* One with no queue and no limit has a thread for every task. */
    queue->waits_are_safe =
        !queue->max_workers && object_is(object_get(executor, "workQueue"), "*/SynchronousQueue");
}

static void describe_fork_join_pool(struct work_queue *queue, bool carries)
{
    queue->library = "ForkJoinPool";
    queue->stopgap =
        carries ? "raise jdk.virtualThreadScheduler.parallelism and maxPoolSize"
                : "raise the pool's parallelism, or block through ForkJoinPool.managedBlock";
    queue->waits_are_safe = true;
}

struct executor {
    struct object object;
    struct work_queue *queue;
    int workers;
    bool carries; /* virtual threads */
};

static void add_worker(struct runtime_view *view, struct id_table *executors,
                       struct runtime_thread *thread, struct java_thread *java)
{
    struct object object = java->object;
    java->task = 0;
    bool forks = object_is(object, "java/util/concurrent/ForkJoinWorkerThread");
    struct object worker = forks ? object : find_worker(object);
    struct object owner = object_get(worker, forks ? "pool" : "this$0");
    struct object tasks = forks ? owner : object_get(owner, "workQueue");
    if (!tasks.type)
        return;
    bool is_new;
    thread->queue = view_queue(view, tasks.address, &is_new);
    if (is_new)
        queue_measure(tasks, thread->queue);
    struct executor *executor = ID_TABLE_GET(executors, owner.address, struct executor);
    *executor = (struct executor){owner, thread->queue, executor->workers + 1,
                                  forks && object_is(object, "*/CarrierThread")};

    /* A ThreadPoolExecutor's worker is a lock, which it holds while it runs a task. */
    bool in_task = forks ? object_get(object, "parkBlocker").address != owner.address
                         : object_number(worker, "state") > 0;
    thread->task_state = in_task ? TASK_RUNNING : TASK_NONE;
    thread->why = in_task ? "its executor has it inside a task"
                          : "it waits where its executor hands out work";
    if (!forks) {
        thread->task_mark = object_number(worker, "completedTasks") + 1ull;
        thread->queue->taken += thread->task_mark - !in_task;
        java->task = in_task ? thread->task_mark : 0;
    }
}

/* A java.util.Timer has one thread, which idles in wait() on its queue. */
static void add_timer(struct jvm *jvm, struct runtime_view *view, const struct java_thread *java)
{
    struct object tasks = object_get(java->object, "queue");
    bool is_new;
    struct work_queue *queue = java->facts->queue = view_queue(view, tasks.address, &is_new);
    queue_measure(tasks, queue);
    queue->library = "Timer";
    queue->stopgap = "use a ScheduledThreadPoolExecutor with more threads";
    queue->max_workers = 1;
    java->facts->task_state =
        thread_awaited_monitor(jvm, java).address == tasks.address ? TASK_NONE : TASK_RUNNING;
}

void executors_read(struct jvm *jvm, struct runtime_view *view)
{
    struct id_table executors = {0};
    ID_TABLE_FOR_EACH(struct java_thread, java, &jvm->threads) {
        if (object_is(java->object, "java/util/TimerThread"))
            add_timer(jvm, view, java);
        else if (java->facts->role == ROLE_PROGRAM)
            add_worker(view, &executors, java->facts, java);
    }
    ID_TABLE_FOR_EACH(struct executor, executor, &executors) {
        if (executor->object.address == executor->queue->address)
            describe_fork_join_pool(executor->queue, executor->carries);
        else
            describe_thread_pool(executor->queue, executor->object, executor->workers);
    }
    id_table_clear(&executors, NULL);
}
