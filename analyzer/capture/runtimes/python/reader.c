/* CPython, read from the interpreter's memory while it runs on. */
#include "capture/runtimes/python/tasks.h"
#include "capture/runtimes/python/waits.h"
#include "capture/runtimes/python/work.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

struct python {
    bool readable;
    struct py_process process;
    struct id_table backlogs;
};

static void *open_python(struct look_context *look)
{
    struct py_layout layout;
    enum py_presence presence = py_find_layout(look, &layout);
    if (presence == PY_ABSENT)
        return NULL;
    struct python *python = xcalloc(1, sizeof *python);
    python->readable = presence == PY_READABLE;
    py_reader_init(&python->process.reader, look->target, layout);
    return python;
}

static void close_python(void *state)
{
    struct python *python = state;
    id_table_clear(&python->backlogs, py_backlog_deinit);
    id_table_clear(&python->process.threads, NULL);
    py_reader_deinit(&python->process.reader);
    free(python);
}

static enum reading read_threads(void *state, struct runtime_view *view, struct error *error)
{
    struct python *python = state;
    struct py_process *process = &python->process;
    int minor = process->reader.heap.layout.minor;
    if (!python->readable) {
        view->code = py_interpreter_by_name(view->look->target);
        if (minor)
            fail(error, "this build of Python 3.%d cannot be read", minor);
        else
            fail(error, "a Python older than 3.11 cannot be read");
        /* With one thread it has no pool, but it may have coroutines. */
        if (view->look->snapshot->thread_count == 1 && view->look->thorough)
            snapshot_add_caveat(view->look->snapshot, error->message, false);
        return view->look->snapshot->thread_count > 1 ? READING_FAILED : READING_LATER;
    }
    py_read_threads(process, view);
    if (!id_table_next(&process->threads, NULL))
        return READING_LATER; /* the interpreter has yet to start, or has ended */
    py_describe_work(process);
    py_find_schedulers(process);
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        struct runtime_thread *facts = thread->facts;
        py_add_process_pool(&process->reader.heap, view->look, &thread->fed);
        facts->name = *thread->name ? arena_strdup(process->reader.arena, thread->name) : NULL;
        facts->is_runnable = !py_is_waiting(process, facts->thread);
        if (facts->is_runnable)
            facts->thread->wait = (struct wait){.fd = -1};
        if (thread->loop.kind == PY_NO_LOOP)
            continue;
        facts->task_state = thread->loop.in_task ? TASK_RUNNING : TASK_NONE;
        facts->task_mark = thread->loop.task_mark;
        facts->queue = thread->loop.kind == PY_EXECUTOR ? thread->queue : NULL;
    }
    return READING_DONE;
}

static enum reading read_stacks(void *state, struct runtime_view *view, struct error *error)
{
    (void)view, (void)error;
    struct py_process *process = &((struct python *)state)->process;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        if (thread->facts->wants_stack)
            thread->facts->stack = py_stack(&process->reader, py_thread_frames(process, thread));
    return READING_DONE;
}

static bool read_loop(void *state, struct runtime_view *view, struct runtime_thread *facts,
                      struct work_loop *loop)
{
    const struct py_thread *thread =
        id_table_find(&((struct python *)state)->process.threads, facts->thread->inner_tid);
    if (!thread || !thread->queue)
        return false;
    *loop = (struct work_loop){
        .function = arena_strdup(&view->look->snapshot->arena, thread->loop.function),
        .queue = thread->queue,
        .polls = thread->loop.kind == PY_EVENT_LOOP,
        .is_certain = true,
    };
    return true;
}

static size_t read_tasks(void *state, struct runtime_view *view, const struct work_queue *queue,
                         struct queued_task *tasks, size_t limit)
{
    bool is_shown = view->look->thorough || view->look->snapshot->for_report;
    return py_list_work(&((struct python *)state)->process, queue, tasks, limit, is_shown);
}

static void search_with(struct python *python, void (*read)(struct py_search *))
{
    struct py_process *process = &python->process;
    struct py_search search = {.process = process,
                               .heap = &process->reader.heap,
                               .snapshot = process->view->look->snapshot,
                               .backlogs = &python->backlogs};
    const struct work_queue *queue;
    LL_FOREACH(process->view->queues, queue)
        if (queue->pool && queue->length > 0)
            py_backlog_refresh(ID_TABLE_GET(search.backlogs, queue->address, struct py_backlog),
                               search.heap, queue->address);
    id_table_sweep(search.backlogs, py_backlog_deinit);
    read(&search);
    id_table_clear(&search.runners, NULL);
    id_table_clear(&search.blocks, NULL);
    id_table_clear(&search.borrowed, NULL);
}

static void read_waits(void *state, struct runtime_view *view)
{
    (void)view;
    search_with(state, py_read_waits);
}

static void read_coroutines(void *state, struct runtime_view *view)
{
    (void)view;
    if (((struct python *)state)->process.asyncio)
        search_with(state, py_read_tasks);
}

/* A frame's variables tell more than its name, and many calls have no frame. So none is listed. */
static const struct blocking_call NO_CALLS[] = {{0}};

const struct runtime_reader python_reader = {
    .name = "Python",
    .calls = NO_CALLS,
    .open = open_python,
    .close = close_python,
    .read_threads = read_threads,
    .read_stacks = read_stacks,
    .read_loop = read_loop,
    .read_tasks = read_tasks,
    .read_waits = read_waits,
    .read_coroutines = read_coroutines,
};
