/* concurrent.futures.ThreadPoolExecutor, read from the interpreter's memory. */
#include "base/macros.h"
#include "pools/sources.h"
#include "runtimes/python/inquiry.h"

#include <libiberty/libiberty.h>

struct python {
    bool readable;
    struct py_census census;
    struct py_heap heap;
};

static void *python_open(struct look_context *look)
{
    struct py_layout layout;
    enum py_presence presence = py_find_layout(look, &layout);
    if (presence == PY_ABSENT)
        return NULL;
    struct python *python = xcalloc(1, sizeof *python);
    python->readable = presence == PY_READABLE;
    python->heap.target = look->target;
    python->heap.layout = layout;
    return python;
}

static void admit_blindness(struct snapshot *snapshot, int minor)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        thread->managed = true;
    if (snapshot->thread_count < 2)
        return;
    const char *which = minor ? arena_printf(&snapshot->arena, "this build of Python 3.%d", minor)
                              : "a Python older than 3.11";
    snapshot_add_caveat(snapshot,
                        arena_printf(&snapshot->arena,
                                     "the executors of %s cannot be read; only native stacks show",
                                     which),
                        true);
}

static bool may_be_stalled(const struct py_executor *executor)
{
    return !executor->moved && executor->pool->queued != 0 && pool_is_all_blocked(executor->pool);
}

static void judge_progress(struct py_census *census)
{
    FOR_EACH(thread, census->threads, census->memos.count) {
        if (thread->executor)
            thread->executor->moved |= thread->memo.woke && !thread->marks_time;
        thread->marks_time = false;
    }
    for (struct py_executor *executor = census->executors; executor; executor = executor->hh.next) {
        executor->progress += executor->moved;
        executor->pool->progress = executor->progress;
    }
}

static void python_look(void *state, struct look_context *look)
{
    struct python *python = state;
    if (!python->readable) {
        admit_blindness(look->snapshot, python->heap.layout.minor);
        return;
    }
    struct py_reader reader = {.heap = &python->heap, .arena = &look->snapshot->arena};
    py_heap_refresh(&python->heap);
    struct py_census *census = &python->census;
    py_census_take(census, &reader, look);

    bool inquire = look->thorough;
    for (struct py_executor *executor = census->executors; executor; executor = executor->hh.next)
        inquire |= may_be_stalled(executor);
    if (inquire)
        py_inquire(census, &reader, look);
    judge_progress(census);
    py_reader_deinit(&reader);
}

static void python_close(void *state)
{
    struct python *python = state;
    py_census_deinit(&python->census);
    free(python);
}

const struct pool_source python_source = {python_open, python_look, python_close};
