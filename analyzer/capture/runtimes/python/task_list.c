/* Where asyncio lists its tasks: in a weak set, and since 3.14 in a ring for each thread. */
#include "capture/runtimes/python/tasks.h"

#include <stdlib.h>

enum {
    WORD = sizeof(uint64_t),
    TASKS_LIMIT = 250000, /* each takes about 600 bytes here */
    READS_PER_TASK = 1000,
};

void py_find_schedulers(struct py_process *process)
{
    struct py_heap *heap = &process->reader.heap;
    py_ref modules = py_word(heap, process->interpreter + heap->layout.interpreter_modules);
    uint64_t count = py_field(heap, modules, PY_SIZE_FIELD);
    if (count != process->module_count) {
        process->asyncio = py_dict_value(heap, modules, "asyncio.tasks");
        process->greenlets = py_dict_value(heap, modules, "gevent.hub")      ? "gevent"
                             : py_dict_value(heap, modules, "eventlet.hubs") ? "eventlet"
                                                                             : NULL;
    }
    process->module_count = count;

    const struct look_context *look = process->view->look;
    look->snapshot->has_unread_coroutines |= process->asyncio && !look->goes_deep;
    look->snapshot->unread_runtime = process->greenlets ?: look->snapshot->unread_runtime;
    for (const struct work_queue *queue = process->view->queues; queue; queue = queue->next)
        if (queue->is_polled && matches(queue->library, "trio.*"))
            look->snapshot->unread_runtime = "Trio";
}

static bool add_task(struct py_process *process, py_ref task)
{
    if (process->task_count == TASKS_LIMIT)
        return false;
    obstack_grow(&process->reader.arena->blocks, &task, sizeof task);
    process->task_count++;
    process->reader.heap.reads_left += READS_PER_TASK;
    return true;
}

/* The ring's head follows the public part of the thread's state, at a place that releases move. */
static bool list_ring(struct py_process *process, uint64_t state)
{
    enum { STATE_BYTES = 2048, NODE_AFTER_AWAITED = 4 * WORD };
    struct py_heap *heap = &process->reader.heap;
    uint64_t node_at =
        py_field_address(heap, 1, heap->layout.task_awaited) - 1 + NODE_AFTER_AWAITED;
    for (uint64_t head = state; head < state + STATE_BYTES; head += WORD) {
        uint64_t node = py_word(heap, head);
        if (py_word(heap, node + WORD) != head || !py_task_coroutine(heap, node - node_at))
            continue;
        for (; node && node != head; node = py_word(heap, node))
            if (!add_task(process, node - node_at))
                return false;
        /* A task that ended meanwhile has cut the ring, and the rest may be holders. */
        return node == head;
    }
    return true;
}

static int compare_addresses(const void *a, const void *b)
{
    py_ref first = *(const py_ref *)a, second = *(const py_ref *)b;
    return (first > second) - (first < second);
}

bool py_list_tasks(struct py_process *process)
{
    struct py_heap *heap = &process->reader.heap;
    py_ref registry = py_attribute(heap, process->asyncio, "_all_tasks")
                          ?: py_attribute(heap, process->asyncio, "_scheduled_tasks");
    struct py_items weak = py_items(heap, py_attribute(heap, registry, "data"));
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < weak.count; i++) {
        py_ref reference = py_item(heap, weak, i);
        is_whole = reference ? add_task(process, reference) : heap->reads_left > 0;
    }
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        if (heap->layout.lists_tasks_by_thread && is_whole)
            is_whole = list_ring(process, thread->state);

    /* In the order of their addresses, neighbours are read from the host together. */
    py_ref *listed = obstack_finish(&process->reader.arena->blocks);
    size_t count = is_whole ? process->task_count : 0;
    qsort(listed, count, sizeof *listed, compare_addresses);
    FOR_EACH(object, listed, count)
        if (py_is(heap, *object, "weakref.ReferenceType"))
            *object = py_field(heap, *object, PY_WEAKREF_TARGET);
    qsort(listed, count, sizeof *listed, compare_addresses);

    process->tasks = ARENA_ARRAY(process->reader.arena, struct py_task, count);
    process->task_count = count;
    for (size_t i = 0; i < count; i++)
        process->tasks[i].address = listed[i];
    return is_whole;
}

struct py_task *py_find_task(const struct py_process *process, py_ref address)
{
    struct py_task *task = process->task_count
                               ? bsearch(&address, process->tasks, process->task_count,
                                         sizeof *task, compare_addresses)
                               : NULL;
    return task && task->coroutine ? task : NULL;
}
