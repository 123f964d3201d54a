/* Which threads run Python, and in which loop. A thread that has not run is not read again. */
#pragma once

#include "capture/runtimes/python/loops.h"
#include "capture/runtimes/python/process_pools.h"
#include "capture/runtimes/runtime.h"

struct py_thread {
    pid_t tid;
    uint64_t state; /* its PyThreadState */
    uint64_t ident;
    uint64_t wakeups, cpu_ns; /* when `loop` was read */
    struct py_loop loop;
    struct py_process_pool fed; /* that it hands out jobs for */
    bool loop_was_lost;         /* in the last look that read it */
    char name[64];              /* as the threading module has it; empty if it has none */

    /* Of this look. */
    struct runtime_thread *facts;
    struct work_queue *queue; /* that its loop serves, once that has been described */
    struct py_frame *frames;  /* once py_thread_frames() has read them */
};

enum { PY_INTERPRETERS_LIMIT = 256 };

struct py_process {
    struct py_reader reader;
    struct id_table threads; /* by inner tid */
    uint64_t gils[PY_INTERPRETERS_LIMIT];
    size_t gil_count;
    uint64_t interpreter;  /* the main one */
    py_ref asyncio;        /* its module of tasks, or 0 */
    const char *greenlets; /* the library that schedules some, or NULL */
    uint64_t module_count; /* when those were last looked for */

    /* Of this look. */
    struct runtime_view *view;
    struct py_task *tasks; /* by ascending address; none unless it goes deep */
    size_t task_count;
};

/* Begins a look. */
void py_read_threads(struct py_process *process, struct runtime_view *view);

/* The innermost, or NULL. */
const struct py_frame *py_thread_frames(struct py_process *process, struct py_thread *thread);
/* False if it runs, or would but for the GIL. */
bool py_is_waiting(struct py_process *process, const struct thread *thread);
/* By what threading.get_ident() gives; NULL if there is none. */
struct py_thread *py_thread_with_ident(const struct py_process *process, uint64_t ident);
