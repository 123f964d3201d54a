#include "capture/runtimes/python/threads.h"

#include <stdio.h>

enum {
    THREAD_NEXT = 8,
    THREADS_LIMIT = 1 << 20,
    GIL_SIZE = 216,
    GIL_TURNS_AT_REST = 10, /* a thread that wants the GIL wakes at every turn to ask for it */
};

static void adopt_state(struct py_process *process, uint64_t state)
{
    struct py_heap *heap = &process->reader.heap;
    pid_t tid = py_int32(heap, state + heap->layout.thread_tid);
    /* A server that forks without telling the interpreter, as uWSGI does, leaves its parent's id in
     * the main thread's state, which is the last. */
    bool is_last = !py_word(heap, state + THREAD_NEXT);
    if (is_last && !view_thread(process->view, tid))
        tid = target_inner_pid(heap->target);
    struct runtime_thread *facts = view_thread(process->view, tid);
    /* 3.11 gives a state its creator's id until its own thread starts. */
    if (!facts || (facts->role == ROLE_PROGRAM && !py_current_frame(heap, state)))
        return;
    facts->role = ROLE_PROGRAM;
    struct py_thread *thread = ID_TABLE_GET(&process->threads, tid, struct py_thread);
    thread->tid = tid;
    thread->state = state;
    thread->ident = py_word(heap, state + heap->layout.thread_ident);
    thread->facts = facts;
    thread->queue = NULL;
    thread->frames = NULL;
}

/* The main interpreter comes last, so its state wins for a thread that is in several. */
static void find_states(struct py_process *process)
{
    struct py_heap *heap = &process->reader.heap;
    const struct py_layout *layout = &heap->layout;
    uint64_t interpreter = py_word(heap, layout->runtime + layout->runtime_interpreters);
    size_t states = 0;
    for (process->gil_count = 0; interpreter && process->gil_count < COUNT_OF(process->gils);) {
        process->interpreter = interpreter;
        process->gils[process->gil_count++] =
            layout->runtime_gil ? layout->runtime + layout->runtime_gil
                                : py_word(heap, interpreter + layout->interpreter_gil);
        uint64_t state = py_word(heap, interpreter + layout->interpreter_threads);
        for (; state && states++ < THREADS_LIMIT; state = py_word(heap, state + THREAD_NEXT))
            adopt_state(process, state);
        interpreter = py_word(heap, interpreter + layout->interpreter_next);
    }
    /* The walk ends early if it meets a thread that is just ending. */
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        const struct runtime_thread *facts = view_thread(process->view, thread->tid);
        if (facts && facts->role != ROLE_PROGRAM &&
            py_word(heap, thread->state + layout->thread_ident) == thread->ident &&
            py_int32(heap, thread->state + layout->thread_tid) == thread->tid)
            adopt_state(process, thread->state);
    }
    id_table_sweep(&process->threads, NULL);
}

/* sys.getswitchinterval(). A free-threaded build keeps a flag before it. */
static int64_t gil_turn_us(struct py_process *process)
{
    struct py_heap *heap = &process->reader.heap;
    return (uint32_t)py_word(heap, *process->gils + heap->layout.free_threaded * sizeof(uint64_t));
}

bool py_is_waiting(struct py_process *process, const struct thread *thread)
{
    if (thread->kernel.syscall == SYSCALL_UNKNOWN)
        return thread->kernel.state == RUN_WAITING &&
               thread->still_ms * 1000 >= GIL_TURNS_AT_REST * gil_turn_us(process);
    FOR_EACH(gil, process->gils, process->gil_count)
        if (*gil && thread->wait.object - *gil < GIL_SIZE)
            return false;
    return thread->wait.kind != WAIT_NONE;
}

const struct py_frame *py_thread_frames(struct py_process *process, struct py_thread *thread)
{
    if (!thread->frames)
        thread->frames = py_read_frames(&process->reader, thread->state);
    return thread->frames;
}

static void read_name(struct py_process *process, struct py_thread *thread)
{
    struct py_heap *heap = &process->reader.heap;
    const struct py_frame *frame = thread->frames;
    while (frame && frame->outer)
        frame = frame->outer;
    if (!frame || !py_frame_runs(frame, "/threading.py", "Thread._bootstrap"))
        return;
    py_ref name = py_attribute(heap, py_local(heap, frame, "self"), "_name");
    snprintf(thread->name, sizeof thread->name, "%s",
             py_string(heap, process->reader.arena, name) ?: "");
}

static void read_loop(struct py_process *process, struct py_thread *thread)
{
    const struct thread *native = thread->facts->thread;
    const struct kernel_state *kernel = &native->kernel;
    if (kernel->state == RUN_WAITING && kernel->wakeups && kernel->wakeups == thread->wakeups &&
        kernel->cpu_ns == thread->cpu_ns)
        return;
    thread->wakeups = kernel->wakeups;
    thread->cpu_ns = kernel->cpu_ns;
    struct py_loop loop = py_find_loop(&process->reader.heap, py_thread_frames(process, thread),
                                       native->wait.kind == WAIT_SLEEP);
    py_find_process_pool(&process->reader.heap, thread->frames, &thread->fed);
    if (!*thread->name)
        read_name(process, thread);
    /* Frames that change while they are read may hide the loop, so a second look must agree. One
     * that is written in C has no frame, and shows only while it runs a coroutine. */
    bool is_lost = loop.kind == PY_NO_LOOP && thread->loop.kind != PY_NO_LOOP;
    bool is_hidden = is_lost && (!thread->loop_was_lost || !py_is_waiting(process, native) ||
                                 (thread->loop.kind == PY_EVENT_LOOP && !thread->loop.queue &&
                                  native->wait.kind == WAIT_POLL));
    if (is_lost && !thread->loop_was_lost)
        thread->wakeups = 0;
    thread->loop_was_lost = is_lost;
    if (is_hidden)
        thread->loop.in_task = false;
    else
        thread->loop = loop;
}

void py_read_threads(struct py_process *process, struct runtime_view *view)
{
    process->view = view;
    process->task_count = 0;
    py_reader_refresh(&process->reader, &view->look->snapshot->arena);
    find_states(process);
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        read_loop(process, thread);
}

struct py_thread *py_thread_with_ident(const struct py_process *process, uint64_t ident)
{
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads)
        if (thread->ident == ident)
            return thread;
    return NULL;
}
