#include "capture/runtimes/python/work.h"

#include "base/clock.h"
#include "capture/runtimes/python/coroutines.h"
#include "capture/runtimes/python/queues.h"

#include <string.h>

enum { TIMERS_LIMIT = 1024 };

static void describe_executor(struct py_reader *reader, py_ref executor, struct work_queue *queue)
{
    struct py_heap *heap = &reader->heap;
    queue->name =
        py_string(heap, reader->arena, py_attribute(heap, executor, "_thread_name_prefix"))
            ?: "ThreadPoolExecutor";
    queue->library = "ThreadPoolExecutor";
    queue->max_workers = py_count(heap, py_attribute(heap, executor, "_max_workers"));
    queue->stopgap = strcmp(queue->name, "asyncio") == 0
                         ? "pass loop.set_default_executor() a ThreadPoolExecutor with more workers"
                         : "raise max_workers";
}

/* The timers form a heap, so none below one that is not due can be. */
static int64_t count_due(struct py_heap *heap, struct py_items timers, size_t index, double now)
{
    py_ref timer = index < TIMERS_LIMIT ? py_item(heap, timers, index) : 0;
    double due;
    if (!py_number(heap, py_attribute(heap, timer, "_when"), &due) || due > now)
        return 0;
    return py_is_task(heap, timer) + count_due(heap, timers, 2 * index + 1, now) +
           count_due(heap, timers, 2 * index + 2, now);
}

/* Work also waits in the descriptors that the loop watches, of which one is its own wake-up pipe.
 */
static void describe_event_loop(struct py_reader *reader, const struct py_thread *thread,
                                struct work_queue *queue)
{
    struct py_heap *heap = &reader->heap;
    const struct py_loop *loop = &thread->loop;
    queue->name = *thread->name ? arena_strdup(reader->arena, thread->name) : "main";
    queue->is_polled = true;
    if (matches(queue->library, "asyncio.*"))
        queue->library = "asyncio";
    if (!loop->queue)
        return;
    struct py_items timers = py_items(heap, py_attribute(heap, loop->owner, "_scheduled"));
    queue->has_later_tasks = timers.count > 0;
    queue->length = 0;
    if (!loop->in_task)
        return;
    queue->length = py_queue_count(heap, loop->queue);
    if (target_is_live(heap->target))
        queue->length += count_due(heap, timers, 0, (double)monotonic_us() / 1e6);
    py_ref watched = py_attribute(heap, py_attribute(heap, loop->owner, "_selector"), "_fd_to_key");
    if (!queue->length && py_dict_length(heap, watched) != 1)
        queue->length = QUEUE_UNKNOWN;
}

/* Of the coroutines that a task is suspended in, the innermost for which `find` gives an object. */
static py_ref find_in_task(struct py_reader *reader, py_ref task,
                           py_ref (*find)(struct py_heap *, const struct py_frame *))
{
    py_ref found = 0, awaited;
    for (const struct py_frame *frame = py_task_frames(reader, task, &awaited); frame && !found;
         frame = frame->outer)
        found = find(&reader->heap, frame);
    return found;
}

static py_ref held_limiter(struct py_heap *heap, const struct py_frame *frame)
{
    struct py_items blocks = py_slots(heap, frame, PY_OPEN_BLOCKS);
    for (size_t i = 0; i < blocks.count; i++)
        if (py_attribute(heap, py_slot_subject(heap, blocks, i), "_wait_queue"))
            return py_slot_subject(heap, blocks, i);
    return 0;
}

/* Calls for AnyIO's threads are not queued. Their coroutines wait at a limiter, which those that
 * have got a thread hold. */
static py_ref limiter_of(struct py_reader *reader, const struct py_loop *helper)
{
    py_ref task = py_bound_to(&reader->heap, py_first_callback(&reader->heap, helper->future));
    return helper->in_task ? find_in_task(reader, task, held_limiter) : 0;
}

static int64_t count_at_limiter(struct py_heap *heap, py_ref limiter)
{
    return py_dict_length(heap, py_attribute(heap, limiter, "_wait_queue"));
}

/* Nearly all of the threads serve the one default limiter, so the first few are sure to show it. */
static py_ref busiest_limiter(struct py_process *process, py_ref event_loop)
{
    enum { LIMITERS_COMPARED = 3 };
    struct py_heap *heap = &process->reader.heap;
    py_ref busiest = 0;
    int found = 0;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        if (thread->loop.kind != PY_HELPER || thread->loop.owner != event_loop)
            continue;
        py_ref limiter = limiter_of(&process->reader, &thread->loop);
        if (!busiest || count_at_limiter(heap, limiter) > count_at_limiter(heap, busiest))
            busiest = limiter;
        if (limiter && ++found == LIMITERS_COMPARED)
            break;
    }
    return busiest;
}

static void describe_helpers(struct py_process *process, py_ref event_loop,
                             struct work_queue *queue)
{
    struct py_heap *heap = &process->reader.heap;
    py_ref limiter = busiest_limiter(process, event_loop);
    queue->name = "AnyIO worker threads";
    queue->library = "AnyIO";
    queue->stopgap = "raise anyio.to_thread.current_default_thread_limiter().total_tokens";
    queue->max_workers = py_count(heap, py_attribute(heap, limiter, "_total_tokens"));
    queue->length = limiter ? MAX(count_at_limiter(heap, limiter), 0) : QUEUE_UNKNOWN;
    queue->is_exhausted = queue->length > 0;
}

struct pool *py_pool_behind_limiter(struct py_process *process, py_ref limiter)
{
    if (!py_attribute(&process->reader.heap, limiter, "_wait_queue"))
        return NULL;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        if (thread->loop.kind == PY_HELPER &&
            limiter_of(&process->reader, &thread->loop) == limiter)
            return thread->queue->pool;
    return NULL;
}

static uint64_t queue_address(const struct py_thread *thread)
{
    return thread->loop.kind == PY_HELPER ? thread->loop.owner
                                          : thread->loop.queue ?: thread->state;
}

void py_describe_work(struct py_process *process)
{
    struct py_heap *heap = &process->reader.heap;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        const struct py_loop *loop = &thread->loop;
        if (loop->kind == PY_NO_LOOP)
            continue;
        bool is_new;
        struct work_queue *queue = view_queue(process->view, queue_address(thread), &is_new);
        thread->queue = queue;
        if (!is_new)
            continue;
        queue->library =
            py_string(heap, process->reader.arena, py_dict_value(heap, loop->globals, "__name__"));
        if (loop->kind == PY_EVENT_LOOP)
            describe_event_loop(&process->reader, thread, queue);
        else if (loop->kind == PY_HELPER)
            describe_helpers(process, loop->owner, queue);
        else
            queue->length = py_queue_count(heap, loop->queue);
        if (loop->kind == PY_EXECUTOR)
            describe_executor(&process->reader, loop->owner, queue);
    }
}

static py_ref function_to_run(struct py_heap *heap, const struct py_frame *frame)
{
    return py_local(heap, frame, "func");
}

size_t py_list_work(struct py_process *process, const struct work_queue *queue,
                    struct queued_task *tasks, size_t limit, bool named)
{
    struct py_reader *reader = &process->reader;
    struct py_heap *heap = &reader->heap;
    py_ref limiter = busiest_limiter(process, queue->address);
    struct py_queue items =
        py_queue(heap, limiter ? py_attribute(heap, limiter, "_wait_queue") : queue->address);
    size_t count = 0;
    while (items.length && count < limit && heap->reads_left > 0) {
        py_ref item = py_queue_next(heap, &items);
        if (!py_is_task(heap, item))
            continue;
        py_ref call = limiter && named ? find_in_task(reader, item, function_to_run) : item;
        tasks[count++] =
            (struct queued_task){item, named ? py_task_name(heap, reader->arena, call) : NULL};
    }
    return count;
}
