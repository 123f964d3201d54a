/* The tasks of asyncio in one look. Tasks that are suspended in the same calls differ only in their
 * objects, so all else is worked out once, from the first of them. That makes 100,000 cheap. */
#pragma once

#include "capture/runtimes/python/coroutines.h"
#include "capture/runtimes/python/search.h"

enum py_lending {
    PY_LENDS_NOTHING,
    PY_LENDS_PERMITS,  /* a lock, a semaphore, or whatever else is taken by `async with` */
    PY_LENDS_ITS_OWN,  /* it lists its connections, and has as many as its limit allows */
    PY_LENDS_RETURNED, /* a queue, to which a library's pool has connections given back */
};

/* What the tasks with one stack have in common. Frames are counted from the innermost. */
struct py_site {
    const struct stack *stack;
    const struct py_async_call *call; /* of asyncio's, or NULL */
    int call_at;
    bool expires;
    int socket_at; /* the frame that leads to the socket that it waits on, or -1 */
    int loop_at;   /* the frame that loops over a queue, or -1 */
    enum py_lending lending;
    int lender_at;
    struct {
        uint8_t frame, slot;
    } blocks[PY_BLOCKS_LIMIT];
    size_t block_count;

    int sockets_read;
    py_ref noted; /* the lender that was last described as its tasks see it */
    int owners_sought;
};

struct py_task {
    py_ref address;
    py_ref awaited; /* 0 if it runs, or is about to */
    const struct py_frame *frames;
    struct py_site *site;
    struct thread *coroutine; /* NULL if it is done, or cannot be read */
    struct py_lender *lender; /* that it may be waiting to borrow from */
    bool holds;
};

#define PY_FOR_EACH_TASK(task, process)                     \
    FOR_EACH(task, (process)->tasks, (process)->task_count) \
        if ((task)->coroutine)

static inline const struct py_frame *py_task_frame(const struct py_task *task, int at)
{
    const struct py_frame *frame = task->frames;
    while (frame->outer && at-- > 0)
        frame = frame->outer;
    return frame;
}

/* At every look: tells the snapshot of the coroutines that the program may have, and are not read.
 */
void py_find_schedulers(struct py_process *process);
/* Sets the process's `tasks` with only their addresses. False if there are too many. */
bool py_list_tasks(struct py_process *process);
/* NULL unless this look has read such a task. */
struct py_task *py_find_task(const struct py_process *process, py_ref address);

/* As `read_coroutines` of a runtime_reader. */
void py_read_tasks(struct py_search *search);
