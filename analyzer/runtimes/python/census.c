#include "runtimes/python/census.h"

#include "base/hash.h"
#include "base/macros.h"

#include <libiberty/libiberty.h>
#include <stdio.h>
#include <utlist.h>

enum {
    THREAD_NEXT = 8,
    THREADS_LIMIT = 1 << 20,
    WEAKREF_TARGET = 16,
    GIL_SIZE = 216,
    /* A thread that wants the GIL wakes every 5 ms to ask for it. */
    LONGER_THAN_A_GIL_TURN_MS = 50,
    /* A worker's first frames may be missed once, in a read that races with it. */
    RECHECK_LOOKS = 16,
};

static void adopt_state(struct py_census *census, struct py_heap *heap, struct snapshot *snapshot,
                        uint64_t state)
{
    const struct py_layout *layout = &heap->layout;
    struct thread *native = snapshot_thread(snapshot, py_int32(heap, state + layout->thread_tid));
    if (!native)
        return;
    /* 3.11 gives a state its creator's id until its own thread starts. */
    struct py_thread *thread = &census->threads[native - snapshot->threads];
    if (thread->state && !py_current_frame(heap, state))
        return;
    thread->state = state;
    thread->ident = py_word(heap, state + layout->thread_ident);
}

/* The main interpreter comes last, so its state wins for a thread that is in several. */
void py_census_find_states(struct py_census *census, struct py_heap *heap,
                           struct snapshot *snapshot)
{
    const struct py_layout *layout = &heap->layout;
    uint64_t interpreter = py_word(heap, layout->runtime + layout->runtime_interpreters);
    size_t states = 0;
    for (census->gil_count = 0; interpreter && census->gil_count < COUNT_OF(census->gils);) {
        census->gils[census->gil_count++] =
            layout->runtime_gil ? layout->runtime + layout->runtime_gil
                                : py_word(heap, interpreter + layout->interpreter_gil);
        uint64_t state = py_word(heap, interpreter + layout->interpreter_threads);
        for (; state && states++ < THREADS_LIMIT; state = py_word(heap, state + THREAD_NEXT))
            adopt_state(census, heap, snapshot, state);
        interpreter = py_word(heap, interpreter + layout->interpreter_next);
    }
}

bool py_is_waiting(const struct py_census *census, const struct thread *thread)
{
    if (thread->kernel.syscall == SYSCALL_UNKNOWN)
        return thread->kernel.state == RUN_WAITING && thread->still_ms >= LONGER_THAN_A_GIL_TURN_MS;
    FOR_EACH(gil, census->gils, census->gil_count)
        if (*gil && thread->wait.object - *gil < GIL_SIZE)
            return false;
    return thread->wait.kind != WAIT_NONE;
}

static struct py_executor *executor_with(struct py_census *census, py_ref queue)
{
    struct py_executor *executor;
    HASH_FIND(hh, census->executors, &queue, sizeof queue, executor);
    if (executor)
        return executor;
    executor = xcalloc(1, sizeof *executor);
    *executor = (struct py_executor){.queue = queue, .name = "ThreadPoolExecutor"};
    py_backlog_init(&executor->backlog);
    HASH_ADD(hh, census->executors, queue, sizeof queue, executor);
    return executor;
}

static void remove_executor(struct py_census *census, struct py_executor *executor)
{
    HASH_DEL(census->executors, executor);
    py_backlog_deinit(&executor->backlog);
    free(executor);
}

static void enlist(struct py_census *census, struct py_reader *reader, struct py_thread *thread,
                   const struct py_frame *loop)
{
    struct py_heap *heap = reader->heap;
    py_ref queue = py_local(heap, loop, "work_queue");
    if (!py_is(heap, queue, "_queue.SimpleQueue"))
        return;
    struct py_executor *executor = thread->executor = executor_with(census, queue);
    thread->loop_frame = loop->address;
    thread->item_slot = py_local_slot(heap, loop, "work_item");
    /* This may be a new executor at the address of an old one. */
    executor->moved = true;

    py_ref object = py_field(heap, py_local(heap, loop, "executor_reference"), WEAKREF_TARGET);
    const char *name =
        py_string(heap, reader->arena, py_attribute(heap, object, "_thread_name_prefix"));
    if (name)
        snprintf(executor->name, sizeof executor->name, "%s", name);
    executor->max_workers = py_count(heap, py_attribute(heap, object, "_max_workers"));
}

static bool needs_identifying(const struct py_thread *thread, bool asked)
{
    const struct memo *memo = &thread->memo;
    return !thread->executor && (asked || memo_is_due(memo) || memo->looks % RECHECK_LOOKS == 0);
}

static void identify(struct py_census *census, struct py_reader *reader, struct py_thread *thread)
{
    const struct py_frame *frame;
    LL_FOREACH2(py_read_frames(reader, thread->state), frame, outer)
        if (py_frame_runs(frame, "concurrent/futures/thread.py", "_worker"))
            enlist(census, reader, thread, frame);
}

static void identify_newcomers(struct py_census *census, struct py_reader *reader,
                               struct look_context *look)
{
    bool found_states = false;
    FOR_EACH(thread, census->threads, census->memos.count) {
        if (!needs_identifying(thread, look->thorough))
            continue;
        if (!found_states)
            py_census_find_states(census, reader->heap, look->snapshot);
        found_states = true;
        if (thread->state)
            identify(census, reader, thread);
    }
}

/* The item is deleted as soon as it has run. A function written in C has no frame of its own, but
 * _WorkItem.run has, and so has an initializer. */
static void read_task(struct py_heap *heap, struct py_thread *worker)
{
    py_ref item = py_slot_value(heap, worker->item_slot);
    py_ref future = py_attribute(heap, item, "future");
    uint64_t frame = py_current_frame(heap, worker->state);
    worker->in_task = frame && frame != worker->loop_frame;
    if (item != worker->item || future != worker->future) {
        worker->executor->moved = true;
        worker->attempt = (struct py_attempt){0};
    }
    worker->item = item;
    worker->future = future;
}

static struct pool *add_pool(struct py_executor *executor, struct py_heap *heap,
                             struct snapshot *snapshot)
{
    uint64_t id = hash_number(hash_text(HASH_SEED, "python"), executor->queue);
    struct pool *pool = snapshot_add_pool(snapshot, id, executor->name);
    pool->library = "ThreadPoolExecutor";
    pool->max_workers = executor->max_workers;
    pool->stopgap = strcmp(executor->name, "asyncio") == 0
                        ? "pass loop.set_default_executor() a ThreadPoolExecutor with more workers"
                        : "raise max_workers";

    struct py_queue queue = py_queue(heap, executor->queue);
    py_ref head = py_queue_item(heap, queue, 0);
    executor->moved |= executor->head && head != executor->head;
    executor->head = head;
    if (!queue.length)
        pool->queued = 0;
    return pool;
}

/* A worker in a retry loop is bound to be caught between two tries now and then. */
static bool is_between_tries(struct py_attempt *attempt)
{
    enum { LOOKS_LIMIT = 3 };
    return attempt->wait.repeats && attempt->looks_between_tries++ < LOOKS_LIMIT;
}

static enum activity activity_of(const struct py_census *census, struct py_thread *worker)
{
    if (!py_is_waiting(census, worker->memo.thread))
        return is_between_tries(&worker->attempt) ? ACTIVITY_BLOCKED : ACTIVITY_RUNNING;
    worker->attempt.looks_between_tries = 0;
    return worker->in_task ? ACTIVITY_BLOCKED : ACTIVITY_IDLE;
}

static void count_worker(struct py_census *census, struct py_heap *heap, struct snapshot *snapshot,
                         struct py_thread *worker)
{
    struct py_executor *executor = worker->executor;
    if (!executor->pool)
        executor->pool = add_pool(executor, heap, snapshot);
    if (!worker->memo.unchanged || executor->moved)
        read_task(heap, worker);
    pool_add_worker(executor->pool, worker->memo.thread, activity_of(census, worker));
}

void py_census_take(struct py_census *census, struct py_reader *reader, struct look_context *look)
{
    census->memos.entry_size = sizeof(struct py_thread);
    memos_update(&census->memos, look->snapshot);
    census->threads = census->memos.entries;
    for (struct py_executor *executor = census->executors; executor; executor = executor->hh.next) {
        executor->pool = NULL;
        executor->moved = false;
    }
    identify_newcomers(census, reader, look);

    FOR_EACH(thread, census->threads, census->memos.count) {
        struct thread *native = thread->memo.thread;
        if (thread->executor && !native->pool)
            count_worker(census, reader->heap, look->snapshot, thread);
        else
            thread->executor = NULL;
        native->managed |= thread->state != 0;
        if (thread->state && !py_is_waiting(census, native))
            native->wait = (struct wait){.fd = -1};
    }
    struct py_executor *executor, *next;
    HASH_ITER(hh, census->executors, executor, next)
        if (!executor->pool)
            remove_executor(census, executor);
}

void py_census_deinit(struct py_census *census)
{
    while (census->executors)
        remove_executor(census, census->executors);
    memos_deinit(&census->memos);
}
