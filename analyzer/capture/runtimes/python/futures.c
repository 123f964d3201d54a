#include "capture/runtimes/python/futures.h"

#include "capture/runtimes/python/tasks.h"

#include <utlist.h>

enum {
    CHAIN_LIMIT = 32,
    NEED_COST = 32, /* in reads: bounds the memory that needs can take */
};

static struct need *need_of(struct py_search *search, const struct py_thread *waiter, py_ref future,
                            int depth);

static struct need *for_item(struct py_search *search, struct need *need, py_ref item)
{
    struct arena *arena = &search->snapshot->arena;
    struct task *task = ARENA_NEW(arena, struct task);
    task->function = py_task_name(search->heap, arena, item);
    need->task = task;
    search->heap->reads_left -= NEED_COST;
    return need;
}

static struct need *need_queued(struct py_search *search, const struct work_queue *queue,
                                py_ref item, const char *inferred_from)
{
    return item ? for_item(search, need_pool(search->snapshot, queue->pool, inferred_from), item)
                : NULL;
}

static struct need *find_queued(struct py_search *search, py_ref key,
                                py_ref (*find)(struct py_backlog *, struct py_heap *, py_ref,
                                               py_ref),
                                const char *inferred_from)
{
    const struct work_queue *queue;
    LL_FOREACH(search->process->view->queues, queue) {
        struct py_backlog *backlog = id_table_find(search->backlogs, queue->address);
        py_ref item = backlog ? find(backlog, search->heap, queue->address, key) : 0;
        if (item)
            return need_queued(search, queue, item, inferred_from);
    }
    return NULL;
}

static struct need *find_given(struct py_search *search, py_ref signal)
{
    return find_queued(search, signal, py_backlog_item_given,
                       "what each worker waits on was passed to a task that is still queued");
}

struct need *py_signal_need(struct py_search *search, const struct py_thread *waiter, py_ref signal)
{
    /* What it was given itself is shared, and anybody may signal it. */
    if (!signal || !waiter->loop.in_task ||
        py_item_was_given(search->heap, waiter->loop.item, signal))
        return NULL;
    return find_given(search, signal);
}

struct need *py_socket_need(struct py_search *search, const struct py_thread *waiter)
{
    const struct work_queue *queue = waiter->queue;
    struct py_backlog *backlog = queue ? id_table_find(search->backlogs, queue->address) : NULL;
    py_ref item = backlog ? py_backlog_item_with_socket(backlog, search->heap, queue->address) : 0;
    struct wait *wait = &waiter->facts->thread->wait;
    struct descriptor socket;
    if (!item || !target_describe_fd(search->heap->target, wait->fd, &socket) ||
        socket.own_listener < 0 || !py_item_has_connection(search->heap, item, socket.own_listener))
        return NULL;
    return need_queued(search, queue, item,
                       "the socket is connected to this process, whose connections are queued");
}

/* Each task is a tuple that begins with the number of its job. */
struct need *py_job_need(struct py_search *search, py_ref result)
{
    struct py_heap *heap = search->heap;
    py_ref tasks = py_attribute(heap, py_attribute(heap, result, "_pool"), "_inqueue");
    if (!py_is_queue(heap, tasks))
        return need_new(search->snapshot, NEED_OUTSIDE);
    py_ref job = py_attribute(heap, result, "_job");
    struct need *need = find_queued(search, job, py_backlog_item_of, NULL);
    ID_TABLE_FOR_EACH(struct py_thread, thread, &search->process->threads)
        if (!need && thread->loop.queue == tasks && thread->loop.in_task &&
            py_item(heap, py_items(heap, thread->loop.item), 0) == job)
            need = for_item(search, need_thread(search->snapshot, thread->facts->thread, NULL),
                            thread->loop.item);
    return need;
}

static struct need *need_runner(struct py_search *search, py_ref future)
{
    if (!search->runners_found)
        ID_TABLE_FOR_EACH(struct py_thread, thread, &search->process->threads)
            if (thread->loop.future && thread->loop.in_task)
                *ID_TABLE_GET(&search->runners, thread->loop.future, struct py_thread *) = thread;
    search->runners_found = true;
    struct py_thread **runner = id_table_find(&search->runners, future);
    return runner ? for_item(search, need_thread(search->snapshot, (*runner)->facts->thread, NULL),
                             (*runner)->loop.item)
                  : NULL;
}

struct need *py_blocked_loop_need(struct py_search *search, py_ref future)
{
    py_ref loop = py_future_loop(search->heap, future);
    ID_TABLE_FOR_EACH(struct py_thread, thread, &search->process->threads) {
        const struct thread *native = thread->facts->thread;
        if (thread->loop.kind == PY_EVENT_LOOP && loop && thread->loop.owner == loop &&
            native->pool && native->activity == ACTIVITY_BLOCKED)
            return need_pool(search->snapshot, native->pool, NULL);
    }
    return NULL;
}

/* asyncio ties two futures together with a callback on the second that can cancel the first. */
static py_ref chained_source(struct py_heap *heap, py_ref callback)
{
    if (py_function_is(heap, callback, "shield.<locals>._outer_done_callback"))
        return py_closure_variable(heap, callback, "inner");
    return py_function_is(heap, callback, "_chain_future.<locals>._call_check_cancel")
               ? py_closure_variable(heap, callback, "source")
               : 0;
}

/* Whether asyncio.timeout() or wait_for() will cancel it, or the loop's timers cannot be read. */
static bool may_time_out(struct py_heap *heap, py_ref task)
{
    py_ref scheduled = py_attribute(heap, py_future_loop(heap, task), "_scheduled");
    struct py_items timers = py_items(heap, scheduled);
    for (size_t i = 0; i < timers.count && heap->reads_left > 0; i++) {
        py_ref callback = py_attribute(heap, py_item(heap, timers, i), "_callback");
        if (py_attribute(heap, py_bound_to(heap, callback), "_task") == task)
            return true;
    }
    return !scheduled;
}

/* Any child can end a gather, by raising. */
static struct need *need_of_gather(struct py_search *search, const struct py_thread *waiter,
                                   struct py_items children, int depth)
{
    struct py_heap *heap = search->heap;
    struct need *any = need_new(search->snapshot, NEED_ANY);
    for (size_t i = 0; i < children.count && heap->reads_left > 0; i++) {
        py_ref child = py_item(heap, children, i);
        if (!py_is_pending(heap, child))
            continue;
        struct need *part = need_of(search, waiter, child, depth);
        if (!part)
            return NULL;
        need_add_part(any, part);
    }
    return any->parts ? any : NULL;
}

static struct need *need_task(struct py_search *search, py_ref address)
{
    const struct py_task *task = py_find_task(search->process, address);
    if (!task)
        return NULL;
    struct need *need = need_thread(search->snapshot, task->coroutine, NULL);
    struct task *named = ARENA_NEW(&search->snapshot->arena, struct task);
    const struct stack *stack = task->coroutine->stack;
    *named = (struct task){.id = address, .function = stack->frames[stack->depth - 1].function};
    need->task = named;
    return need;
}

static struct need *need_of_async(struct py_search *search, const struct py_thread *waiter,
                                  py_ref future, int depth)
{
    struct py_heap *heap = search->heap;
    if (py_is_instance(heap, future, "_asyncio.Task")) {
        py_ref awaited = py_field(heap, future, heap->layout.task_awaited);
        /* A thread's wait is followed through the task, so that any look finds the pool at its end.
         */
        struct need *need = waiter->facts ? need_of(search, waiter, awaited, depth) : NULL;
        return need && !may_time_out(heap, future) ? need : need_task(search, future);
    }
    if (py_is(heap, future, "_GatheringFuture"))
        return need_of_gather(search, waiter,
                              py_items(heap, py_attribute(heap, future, "_children")), depth);
    py_ref source = chained_source(heap, py_first_callback(heap, future));
    return source ? need_of(search, waiter, source, depth) : need_runner(search, future);
}

static struct need *need_of_pending(struct py_search *search, const struct py_thread *waiter,
                                    py_ref future, int depth)
{
    struct py_heap *heap = search->heap;
    struct need *need = find_queued(search, future, py_backlog_item_of, NULL);
    if (need)
        return need;
    struct py_items callbacks = py_items(heap, py_attribute(heap, future, "_done_callbacks"));
    py_ref source = chained_source(heap, py_item(heap, callbacks, 0));
    if (source)
        return py_blocked_loop_need(search, source) ?: need_of(search, waiter, source, depth);
    return py_item_was_given(heap, waiter->loop.item, future) ? NULL : find_given(search, future);
}

static struct need *need_of(struct py_search *search, const struct py_thread *waiter, py_ref future,
                            int depth)
{
    if (!future || ++depth > CHAIN_LIMIT)
        return NULL;
    if (py_is_instance(search->heap, future, "_asyncio.Future"))
        return need_of_async(search, waiter, future, depth);
    enum py_future_state state = py_future_state(search->heap, future);
    if (state == PY_PENDING)
        return need_of_pending(search, waiter, future, depth);
    return state == PY_RUNNING ? need_runner(search, future) : NULL;
}

struct need *py_future_need(struct py_search *search, const struct py_thread *waiter, py_ref future)
{
    return need_of(search, waiter, future, 0);
}

struct need *py_task_need(struct py_search *search, py_ref awaited)
{
    static const struct py_thread no_thread;
    struct py_items tasks = py_items(search->heap, awaited);
    return tasks.first ? need_of_gather(search, &no_thread, tasks, 0)
                       : need_of(search, &no_thread, awaited, 0);
}

static void await_one(struct py_search *search, struct py_awaited *awaited, py_ref future)
{
    if (py_future_state(search->heap, future) == PY_OVER)
        return;
    awaited->count++;
    awaited->has_own |= future == awaited->waiter->loop.future;
    struct need *need = need_of(search, awaited->waiter, future, 0);
    if (need)
        DL_APPEND(awaited->parts, need);
    else
        awaited->some_unknown = true;
}

void py_await(struct py_search *search, struct py_awaited *awaited, py_ref object)
{
    enum { FUTURES_LIMIT = 4096 };
    struct py_heap *heap = search->heap;
    await_one(search, awaited, object);
    struct py_items parts[] = {py_items(heap, object), py_dict_values(heap, object)};
    FOR_EACH(items, parts, COUNT_OF(parts)) {
        size_t i = 0;
        for (; i < items->count && awaited->count < FUTURES_LIMIT && heap->reads_left > 0; i++) {
            py_ref item = py_item(heap, *items, i);
            /* A user's container may be huge. If it begins with something else, it holds data. */
            if (item && !py_is_instance(heap, item, "Future") &&
                !py_is(heap, item, "<dummy key> type"))
                break;
            await_one(search, awaited, item);
        }
        awaited->some_unknown |= awaited->count >= FUTURES_LIMIT || heap->reads_left <= 0;
    }
}

struct need *py_awaited_need(struct py_search *search, const struct py_awaited *awaited,
                             enum need_kind kind)
{
    if (!awaited->parts || (kind == NEED_ANY && awaited->some_unknown))
        return NULL;
    if (!awaited->parts->next)
        return awaited->parts;
    struct need *need = need_new(search->snapshot, kind);
    need->parts = awaited->parts;
    return need;
}
