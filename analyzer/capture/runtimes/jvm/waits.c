#include "capture/runtimes/jvm/waits.h"

#include "base/hash.h"
#include "base/scoped.h"
#include "capture/runtimes/jvm/bytecode.h"
#include "capture/runtimes/jvm/queues.h"
#include "capture/runtimes/jvm/resources.h"
#include "capture/runtimes/jvm/virtual.h"
#include "capture/runtimes/managed/reach.h"

#include <utlist.h>

/* A task in the queue of a pool. */
struct waiting_task {
    struct object object;
    struct pool *pool;
};

/* An object that some thread waits on, and the queued tasks that refer to it. */
struct awaited {
    uint64_t address;
    struct thread *waiter;
    int waiter_count, task_count;
    const struct waiting_task *task;
};

struct wait_search {
    struct jvm *jvm;
    struct runtime_view *view;
    struct snapshot *snapshot;
    struct id_table awaited; /* by address */
    struct id_table locks;   /* of resources, by address */
    bool has_backlog;        /* some pool has tasks queued that no worker is free for */
    bool wait_has_lasted;    /* so that a long queue is worth following */

    const struct waiting_task *task; /* whose references are being followed */
    int steps_left, objects_left;
};

static void need_other(struct wait_search *search, struct java_thread *waiter, struct thread *other)
{
    if (other)
        waiter->thread->wait.need = need_thread(search->snapshot, other, NULL);
}

/* Virtual threads are in no pool that could run out. What they pile up behind is the lock. */
static void need_lock(struct wait_search *search, struct java_thread *waiter, uint64_t lock,
                      struct thread *owner)
{
    struct wait *wait = &waiter->thread->wait;
    const struct frame *site = stack_culprit(waiter->thread->stack);
    wait->kind = WAIT_LOCK;
    if (!waiter->facts && owner && site) {
        struct resource **resource = ID_TABLE_GET(&search->locks, lock, struct resource *);
        *resource = *resource ?: java_resource_add(search->view, site->function, NULL);
        wait->resource = *resource;
    }
    if (!wait->resource) {
        need_other(search, waiter, owner);
    } else if (owner && !wait->resource->size) {
        wait->resource->is_lock = wait->resource->all_holders_known = true;
        wait->resource->size = 1;
        view_add_holder(search->view, wait->resource, owner);
    }
}

static bool follow_monitor(struct wait_search *search, struct java_thread *java)
{
    struct wait *wait = &java->thread->wait;
    struct thread *initialiser;
    const struct type *class = NULL;
    uint64_t monitor = thread_entered_monitor(search->jvm, java);
    if (monitor || java->enters_monitor) {
        wait->advice = "leave the synchronized block before waiting for anything else";
        need_lock(search, java, monitor,
                  monitor ? monitor_owner(search->jvm, monitor, java) : NULL);
    } else if ((class = thread_awaited_class(search->jvm, search->view, java, &initialiser))) {
        wait->detail = arena_printf(&search->snapshot->arena, "the initialisation of %s",
                                    java_class_of(&search->jvm->vm, class)->name);
        wait->advice =
            "move the work that waits for other threads or classes out of the static initialiser";
        need_lock(search, java, class->address, initialiser);
    } else {
        return false;
    }
    wait->repeats = wait->expires; /* one of a monitor's waiters checks it now and then */
    return true;
}

/* A task that sleeps between its steps changes its variables, and one that polls does not. */
static uint64_t hash_variables(struct hotspot *vm, const struct java_frames *frames)
{
    uint64_t hash = 0;
    for (size_t i = 0; frames && i < frames->count; i++) {
        const struct java_frame *frame = &frames->frames[i];
        if (!hash && frame->method->is_library)
            continue;
        hash = hash_number(hash, frame->index + 1ull);
        for (uint64_t at = frame->start; at < frame->end; at += sizeof(uint64_t))
            hash = hash_number(hash, heap_pointer(&vm->heap, at));
    }
    return hash;
}

/* A read lock has no owner, but its first reader is kept. A waiter that is the writer has just been
 * given the lock. */
static struct object lock_owner(struct object lock, struct object waiter)
{
    struct object writer = object_get(lock, "exclusiveOwnerThread");
    if (!writer.type)
        return object_get(lock, "firstReader");
    return writer.address == waiter.address ? object_at(lock.heap, 0) : writer;
}

/* A virtual thread that waits on its carrier is pinned to it. One that reads a file keeps its
 * carrier too, but through no fault of the program's. */
static void note_pinning(struct jvm *jvm, const struct java_thread *java)
{
    struct wait *wait = &java->thread->wait;
    if (!java->current.type || java->current.address == java->object.address ||
        (wait_is_io(wait->kind) && !stack_find(java->thread->stack, ".parkOnCarrierThread")))
        return;
    wait->pinned = true;
    wait->detail = wait->detail ?: "pinned to its carrier";
    /* From JDK 24, a monitor is owned by a thread's number, and pins nothing. */
    wait->advice =
        jvm->vm.structs.thread_owner_id
            ? "do not wait inside a static initialiser or native code, which pins a virtual thread "
              "to its carrier"
            : "do not wait inside synchronized, which pins a virtual thread to its carrier before "
              "JDK 24, as a static initialiser and native code do; lock a ReentrantLock instead";
}

static void note_awaited(struct wait_search *search, struct java_thread *java,
                         struct object subject)
{
    if (!search->has_backlog)
        return;
    struct awaited *awaited = ID_TABLE_GET(&search->awaited, subject.address, struct awaited);
    awaited->address = subject.address;
    awaited->waiter = java->thread;
    awaited->waiter_count += java->facts ? 1 : java->crowd;
    search->wait_has_lasted |= java->thread->pool && java->thread->still_ms;
}

/* What a loop that sleeps may be trying again: a lock that another thread holds, or a future. */
struct retry_search {
    struct object self, found;
    int count;
};

static void try_retried(void *context, struct object object)
{
    struct retry_search *search = context;
    struct object owner = object_get(object_get(object, "sync"), "exclusiveOwnerThread");
    bool is_pending =
        (owner.type && owner.address != search->self.address) ||
        (object_is(object, "java/util/concurrent/FutureTask") && !object_number(object, "state")) ||
        (object_is(object, "java/util/concurrent/CompletableFuture") &&
         !object_get(object, "result").type);
    if (is_pending && object.address != search->found.address) {
        search->found = object;
        search->count++;
    }
}

/* The need holds only if the sleep turns out to be repeated with nothing changed. */
static void follow_sleep(struct wait_search *search, struct java_thread *java)
{
    struct hotspot *vm = &search->jvm->vm;
    const struct java_frames *frames = java_thread_frames(search->jvm, java);
    java->facts->attempt = hash_variables(vm, frames);
    const struct java_frame *frame = frames ? frames->frames : NULL;
    while (frame && frame->method->holder->is_of_jdk)
        frame = frame + 1 < frames->frames + frames->count ? frame + 1 : NULL;
    if (!frame || java->thread->wait.kind != WAIT_SLEEP ||
        !bytecode_loop_at(vm, frame->method, frame->index)->retries)
        return;

    struct retry_search retry = {.self = java->current};
    frame_each_object(vm, frame, try_retried, &retry);
    if (!retry.count)
        hotspot_each_reference(frame_receiver(vm, frame), try_retried, &retry);
    const struct type *holder = frame->method->holder->type;
    size_t statics = retry.count ? 0 : holder->field_count;
    FOR_EACH(field, holder->fields, statics)
        try_retried(&retry, hotspot_static(vm, holder, field->name));
    if (retry.count != 1)
        return;
    struct object owner = object_get(object_get(retry.found, "sync"), "exclusiveOwnerThread");
    if (owner.type)
        need_other(search, java, thread_of_object(search->jvm, search->view, owner));
    else
        note_awaited(search, java, retry.found);
}

/* A lock, a latch or a semaphore wakes only the first in its line, who then wakes the next. So all
 * of them wait for a first one that has been woken, but can get no carrier. */
static struct thread *stranded_first(struct wait_search *search, struct object blocker)
{
    struct object first =
        search->snapshot->coroutines
            ? object_get(object_get(object_get(blocker, "head"), "next"), "waiter")
            : (struct object){0};
    struct thread *thread = first.type ? thread_of_object(search->jvm, search->view, first) : NULL;
    const struct java_thread *java = thread ? java_thread_of(search->jvm, thread) : NULL;
    return java && java->carriers && pool_is_all_blocked(java->carriers) ? thread : NULL;
}

static void follow_object(struct wait_search *search, struct java_thread *java)
{
    struct jvm *jvm = search->jvm;
    struct wait *wait = &java->thread->wait;
    /* Only a queued task could be found to end such a wait, and there may be 100,000 of them. */
    if (!java->facts && wait->kind == WAIT_CONDVAR && !search->has_backlog)
        return;
    struct object self = java->current, blocker = object_get(self, "parkBlocker");
    struct object subject = blocker.type ? blocker : thread_awaited_monitor(jvm, java);
    struct object runner = object_get(blocker, "runner");
    struct thread *first = stranded_first(search, blocker);
    if (first) {
        wait->resource = NULL;
        need_other(search, java, first);
    } else if (object_is(blocker, "java/util/concurrent/locks/Reentrant*Lock$Sync")) {
        need_lock(search, java, blocker.address,
                  thread_of_object(jvm, search->view, lock_owner(blocker, self)));
    } else if (wait->kind == WAIT_JOIN && subject.address == self.address) {
        wait->need = need_new(search->snapshot, NEED_OUTSIDE); /* a common way to sleep for ever */
    } else if (wait->kind == WAIT_JOIN) {
        need_other(search, java,
                   blocker.type ? virtual_thread_claiming(jvm, blocker.address)
                                : thread_of_object(jvm, search->view, subject));
    } else if (runner.type && object_is(blocker, "java/util/concurrent/FutureTask")) {
        need_other(search, java, thread_of_object(jvm, search->view, runner));
    } else if (subject.type && !wait->resource) {
        note_awaited(search, java, subject);
    } else if (wait->expires && !subject.type && java->facts) {
        follow_sleep(search, java);
    }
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
    return !object_is(object, "java/util/concurrent/@(CompletableFuture?($*)|*$QueueingFuture)");
}

static void note_referred(void *context, struct object object)
{
    enum { MAX_FIELDS_OF_A_CAPTURE = 12 };
    struct wait_search *search = context;
    struct awaited *awaited = id_table_find(&search->awaited, object.address);
    if (awaited && awaited->task != search->task) {
        awaited->task = search->task;
        awaited->task_count++;
    }
    bool may_hold =
        is_jdk_object(object)
            ? object_is(object,
                        "java/util/concurrent/@(CountDownLatch|CompletableFuture?($Signaller))")
            : !object.type->elements_at && object.type->field_count <= MAX_FIELDS_OF_A_CAPTURE;
    if (!may_hold || !search->steps_left || search->objects_left-- <= 0)
        return;
    /* Schedulers wrap a task in any number of runnables, and each is still the task itself. */
    int step = !hotspot_implements(&search->jvm->vm, object, "java/lang/Runnable");
    search->steps_left -= step;
    hotspot_each_reference(object, note_referred, search);
    search->steps_left += step;
}

static void need_task(struct wait_search *search, struct thread *waiter,
                      const struct waiting_task *queued, const char *inferred_from)
{
    struct wait *wait = &waiter->wait;
    struct task *task = ARENA_NEW(&search->snapshot->arena, struct task);
    task->function =
        bytecode_task_name(&search->jvm->vm, task_unwrap(&search->jvm->vm, queued->object).type);
    wait->need = need_pool(search->snapshot, queued->pool, inferred_from);
    wait->need->task = task;
    if (wait->kind != WAIT_ALL && wait->kind != WAIT_ANY && wait->kind != WAIT_SLEEP)
        wait->kind = WAIT_RESULT;
}

static void follow_queue(struct wait_search *search, const struct work_queue *queue,
                         struct reach *reach)
{
    enum {
        MAX_CAPTURE_STEPS = 3,
        MAX_CAPTURED_OBJECTS = 128,
        MAX_CAPTURING_TASKS = 1024,
        MAX_TASKS_AT_A_GLANCE = 256
    };
    struct arena *arena = &search->snapshot->arena;
    size_t limit =
        MIN(queue->length, search->wait_has_lasted ? MAX_FOLLOWED_TASKS : MAX_TASKS_AT_A_GLANCE);
    struct object *objects = ARENA_ARRAY(arena, struct object, limit);
    size_t count = queue_tasks(object_at(&search->jvm->vm.heap, queue->address), objects, limit);
    struct waiting_task *tasks = ARENA_ARRAY(arena, struct waiting_task, count);
    for (size_t i = 0; i < count; i++) {
        tasks[i] = (struct waiting_task){objects[i], queue->pool};
        reach_from(reach, objects[i], &tasks[i]);
        search->task = &tasks[i];
        search->steps_left = MAX_CAPTURE_STEPS;
        search->objects_left = MAX_CAPTURED_OBJECTS;
        if (i < MAX_CAPTURING_TASKS)
            note_referred(search, task_unwrap(&search->jvm->vm, objects[i]));
    }
}

static bool is_backed_up(const struct work_queue *queue)
{
    return queue->pool && queue->length > 0 && !pool_count(queue->pool, ACTIVITY_IDLE);
}

static void follow_queued_tasks(struct wait_search *search)
{
    /* From a task to the future that it completes, and on to those that depend on that one. */
    static const char *const COMPLETES[] = {"dep", "stack", "next", "base", "task", NULL};
    SCOPED(reach_deinit) struct reach reach;
    reach_init(&reach, COMPLETES, has_other_way);
    for (const struct work_queue *queue = search->view->queues; queue; queue = queue->next)
        if (is_backed_up(queue))
            follow_queue(search, queue, &reach);

    struct java_thread *java;
    LL_FOREACH2(search->jvm->waiters, java, next_waiter) {
        const struct waiting_task *task =
            reach_origin(&reach, object_get(java->current, "parkBlocker").address);
        if (task)
            need_task(search, java->thread, task, NULL);
    }

    ID_TABLE_FOR_EACH(struct awaited, awaited, &search->awaited) {
        const struct waiting_task *completer = reach_origin(&reach, awaited->address);
        if (awaited->waiter->wait.need)
            continue;
        /* What many threads wait for, or many tasks refer to, is more likely a gate for them all.
         */
        if (completer)
            need_task(search, awaited->waiter, completer, NULL);
        else if (awaited->waiter_count == 1 && awaited->task_count == 1)
            need_task(search, awaited->waiter, awaited->task,
                      "only one queued task refers to what each thread waits for");
    }
}

void java_waits_read(struct jvm *jvm, struct runtime_view *view)
{
    struct wait_search search = {.jvm = jvm, .view = view, .snapshot = view->look->snapshot};
    bool is_shown = view->look->thorough || search.snapshot->for_report, workers_wait = false;
    search.wait_has_lasted = is_shown;
    for (const struct work_queue *queue = view->queues; queue; queue = queue->next)
        search.has_backlog |= is_backed_up(queue);
    struct java_thread *java;
    LL_FOREACH2(jvm->waiters, java, next_waiter) {
        if (!wait_is_io(java->thread->wait.kind) && !follow_monitor(&search, java))
            follow_object(&search, java);
        note_pinning(jvm, java);
        workers_wait |= java->thread->pool && id_table_count(&search.awaited);
    }
    if (search.has_backlog && (workers_wait || is_shown || search.snapshot->coroutines))
        follow_queued_tasks(&search);
    virtual_threads_share_waits(jvm, search.snapshot);
    id_table_clear(&search.awaited, NULL);
    id_table_clear(&search.locks, NULL);
}
