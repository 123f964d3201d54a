#include "runtimes/python/futures.h"

#include "base/macros.h"

#include <utlist.h>

enum {
    CHAIN_LIMIT = 32,
    NEED_COST = 32, /* in reads: bounds the memory that needs can take */
    ASYNC_LOOP = 16,
    ASYNC_FIRST_CALLBACK = 24,
    ASYNC_MORE_CALLBACKS = 40,
};

static struct need *need_of(struct py_inquiry *inquiry, const struct py_thread *waiter,
                            py_ref future, int depth);

static struct need *for_item(struct py_inquiry *inquiry, struct need *need, py_ref item)
{
    struct arena *arena = inquiry->reader->arena;
    struct task *task = ARENA_NEW(arena, struct task);
    task->function = py_work_name(inquiry->heap, arena, item);
    need->task = task;
    inquiry->heap->reads_left -= NEED_COST;
    return need;
}

static struct need *need_queued(struct py_inquiry *inquiry, struct py_executor *executor,
                                py_ref item, const char *inferred_from)
{
    if (!item)
        return NULL;
    inquiry->met_movement |= executor->moved;
    return for_item(inquiry, need_pool(inquiry->look->snapshot, executor->pool, inferred_from),
                    item);
}

struct need *py_signal_need(struct py_inquiry *inquiry, const struct py_thread *waiter,
                            py_ref signal)
{
    /* What it was given itself is shared, and anybody may signal it. */
    if (!signal || !waiter->item || py_work_was_given(inquiry->heap, waiter->item, signal))
        return NULL;
    struct py_executor *executors = inquiry->census->executors;
    for (struct py_executor *executor = executors; executor; executor = executor->hh.next) {
        py_ref item = py_backlog_item_given(&executor->backlog, inquiry->heap, signal);
        if (item)
            return need_queued(
                inquiry, executor, item,
                "what each worker waits on was passed to a task that is still queued");
    }
    return NULL;
}

struct need *py_socket_need(struct py_inquiry *inquiry, const struct py_thread *waiter)
{
    struct py_executor *executor = waiter->executor;
    struct wait *wait = &waiter->memo.thread->wait;
    struct descriptor socket;
    if (!executor || !executor->backlog.count ||
        !target_describe_fd(inquiry->look->target, wait->fd, &socket) || socket.own_listener < 0)
        return NULL;
    wait->peer_is_self = true;
    return need_queued(inquiry, executor,
                       py_backlog_item_with_socket(&executor->backlog, inquiry->heap),
                       "the socket is connected to this process, whose connections are queued");
}

/* asyncio ties two futures together with a callback on the second that can cancel the first. */
static py_ref chained_source(struct py_heap *heap, py_ref callback)
{
    py_ref name = py_field(heap, py_function_code(heap, callback), PY_CODE_QUALNAME);
    return py_string_is(heap, name, "_chain_future.<locals>._call_check_cancel")
               ? py_closure_variable(heap, callback, "source")
               : 0;
}

/* Whether asyncio.timeout() or wait_for() will cancel it, or the loop's timers cannot be read. */
static bool may_time_out(struct py_heap *heap, py_ref task)
{
    py_ref scheduled = py_attribute(heap, py_field(heap, task, ASYNC_LOOP), "_scheduled");
    struct py_items timers = py_items(heap, scheduled);
    for (size_t i = 0; i < timers.count && heap->reads_left > 0; i++) {
        py_ref callback = py_attribute(heap, py_item(heap, timers, i), "_callback");
        if (py_attribute(heap, py_bound_to(heap, callback), "_task") == task)
            return true;
    }
    return !scheduled;
}

/* Any child can end a gather, by raising. One that is done has given up its callbacks. */
static struct need *need_of_gather(struct py_inquiry *inquiry, const struct py_thread *waiter,
                                   struct py_items children, int depth)
{
    struct py_heap *heap = inquiry->heap;
    struct need *any = need_new(inquiry->look->snapshot, NEED_ANY);
    for (size_t i = 0; i < children.count && heap->reads_left > 0; i++) {
        py_ref child = py_item(heap, children, i);
        if (!py_field(heap, child, ASYNC_FIRST_CALLBACK) &&
            !py_items(heap, py_field(heap, child, ASYNC_MORE_CALLBACKS)).count)
            continue;
        struct need *part = need_of(inquiry, waiter, child, depth);
        if (!part)
            return NULL;
        need_add_part(any, part);
    }
    return any->parts ? any : NULL;
}

static struct need *need_of_async(struct py_inquiry *inquiry, const struct py_thread *waiter,
                                  py_ref future, int depth)
{
    struct py_heap *heap = inquiry->heap;
    if (py_is_instance(heap, future, "_asyncio.Task")) {
        py_ref awaited = py_field(heap, future, heap->layout.task_awaited);
        struct need *need = need_of(inquiry, waiter, awaited, depth);
        return need && !may_time_out(heap, future) ? need : NULL;
    }
    if (py_is(heap, future, "_GatheringFuture"))
        return need_of_gather(inquiry, waiter,
                              py_items(heap, py_attribute(heap, future, "_children")), depth);
    py_ref source = chained_source(heap, py_field(heap, future, ASYNC_FIRST_CALLBACK));
    return need_of(inquiry, waiter, source, depth);
}

static struct need *need_of_pending(struct py_inquiry *inquiry, const struct py_thread *waiter,
                                    py_ref future, int depth)
{
    struct py_heap *heap = inquiry->heap;
    struct py_executor *executors = inquiry->census->executors;
    for (struct py_executor *executor = executors; executor; executor = executor->hh.next) {
        py_ref item = py_backlog_item_of(&executor->backlog, future);
        if (item)
            return need_queued(inquiry, executor, item, NULL);
    }
    struct py_items callbacks = py_items(heap, py_attribute(heap, future, "_done_callbacks"));
    py_ref source = chained_source(heap, py_item(heap, callbacks, 0));
    return source ? need_of(inquiry, waiter, source, depth)
                  : py_signal_need(inquiry, waiter, future);
}

static struct need *need_of(struct py_inquiry *inquiry, const struct py_thread *waiter,
                            py_ref future, int depth)
{
    if (!future || ++depth > CHAIN_LIMIT)
        return NULL;
    if (py_is_instance(inquiry->heap, future, "_asyncio.Future"))
        return need_of_async(inquiry, waiter, future, depth);
    enum py_future_state state = py_future_state(inquiry->heap, future);
    if (state == PY_PENDING)
        return need_of_pending(inquiry, waiter, future, depth);
    struct py_thread *runner = py_claimant(inquiry->runners, future);
    if (state != PY_RUNNING || !runner)
        return NULL;
    inquiry->met_movement |= runner->executor && runner->executor->moved;
    return for_item(inquiry, need_thread(inquiry->look->snapshot, runner->memo.thread, NULL),
                    runner->item);
}

struct need *py_task_need(struct py_inquiry *inquiry, const struct py_thread *waiter, py_ref task)
{
    return need_of(inquiry, waiter, task, 0);
}

static void await_one(struct py_inquiry *inquiry, struct py_awaited *awaited, py_ref future)
{
    if (py_future_state(inquiry->heap, future) == PY_OVER)
        return;
    if (!awaited->count++)
        awaited->first = future;
    awaited->has_own |= future == awaited->waiter->future;
    struct need *need = need_of(inquiry, awaited->waiter, future, 0);
    if (need)
        DL_APPEND(awaited->parts, need);
    else
        awaited->some_unknown = true;
}

void py_await(struct py_inquiry *inquiry, struct py_awaited *awaited, py_ref object)
{
    enum { FUTURES_LIMIT = 4096 };
    struct py_heap *heap = inquiry->heap;
    await_one(inquiry, awaited, object);
    struct py_items parts[] = {py_items(heap, object), py_dict_values(heap, object)};
    FOR_EACH(items, parts, COUNT_OF(parts)) {
        size_t i = 0;
        for (; i < items->count && awaited->count < FUTURES_LIMIT && heap->reads_left > 0; i++) {
            py_ref item = py_item(heap, *items, i);
            /* A user's container may be huge. If it begins with something else, it holds data. */
            if (item && !py_is_instance(heap, item, "Future") &&
                !py_is(heap, item, "<dummy key> type"))
                break;
            await_one(inquiry, awaited, item);
        }
        awaited->some_unknown |= awaited->count >= FUTURES_LIMIT || heap->reads_left <= 0;
    }
}

struct need *py_awaited_need(struct py_inquiry *inquiry, const struct py_awaited *awaited,
                             enum need_kind kind)
{
    if (!awaited->parts || (kind == NEED_ANY && awaited->some_unknown))
        return NULL;
    if (!awaited->parts->next)
        return awaited->parts;
    struct need *need = need_new(inquiry->look->snapshot, kind);
    need->parts = awaited->parts;
    return need;
}
