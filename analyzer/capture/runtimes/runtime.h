/* What do the threads of .NET, the JVM and CPython run, and which objects do they wait on?
 *
 * One reader for each runtime answers that from the target's memory, and judges nothing. It is
 * called in steps, each of which adds facts to a `runtime_view`:
 *
 *   read_threads     at every look: the program's threads, and the pools that the runtime lists
 *   read_stacks      for the threads whose stacks are wanted
 *   read_loop        for a thread in no such pool: the queue that the loop on its stack serves
 *   read_tasks       for a queue that is not empty
 *   read_coroutines  in a look that goes deep
 *   read_waits       for the coroutines, and the blocked threads whose waits are wanted
 *
 * pools/managed/ decides what is wanted, remembers stacks, and makes pools of these facts. */
#pragma once

#include "base/macros.h"
#include "capture/runtimes/pattern.h"
#include "capture/threads/look_context.h"

/* An address names an object within one look. It does so from one look to the next only while the
 * view's `heap_epoch` stays the same. */

struct queued_task {
    uint64_t address;
    const char *function; /* that it will run, as the program's author knows it; or NULL */
};

/* Work that some threads take their tasks from. Made by view_queue(). */
struct work_queue {
    uint64_t address;
    const char *name;    /* NULL to name the pool after its threads */
    const char *library; /* NULL to name it after the class or module of its loop */
    const char *stopgap;
    int64_t length; /* tasks that are due and not cancelled, or QUEUE_UNKNOWN */
    bool is_longer; /* counting stopped at a limit */
    uint64_t taken; /* tasks that workers have taken so far; 0 if nothing counts them */
    int max_workers;
    bool can_grow;
    bool has_later_tasks; /* scheduled, and due before long */
    /* Every worker that is allowed to work is inside a task. For a runtime that counts its busy
     * workers but does not say which they are; then one that awaits work is held in reserve. */
    bool is_exhausted;
    /* A wait for one of its own tasks is no hazard: the waiter runs others, or each has a thread.
     */
    bool waits_are_safe;

    /* Set by the caller. */
    bool is_polled;    /* its loop also waits for descriptors */
    struct pool *pool; /* before read_tasks and read_waits; NULL if it has no workers */
    struct work_queue *next;
};

enum thread_role {
    ROLE_NATIVE,  /* the runtime does not know it */
    ROLE_SERVICE, /* the runtime's own: a collector, a compiler, a launcher */
    ROLE_PROGRAM,
};

enum managed_task_state {
    TASK_UNKNOWN, /* its stack must tell */
    TASK_NONE,
    TASK_RUNNING,
};

/* A library function that a thread may wait in. */
struct blocking_call {
    const char *pattern; /* for matches(), of a frame's function */
    enum wait_kind kind; /* WAIT_NONE for one that runs tasks: no wait is looked for beyond it */
    const char *advice;
    bool awaits_work; /* a loop would idle here: it takes from a queue, selects or accepts */
};

/* The loop near the bottom of a thread's stack, as its code and variables show it. */
struct work_loop {
    const char *function;     /* that holds the loop */
    struct work_queue *queue; /* that it takes tasks from; NULL if none is found */
    bool polls;               /* it also waits for descriptors: an event loop */
    /* Its code is known to take from `queue` or to poll. Otherwise it only refers to the queue,
     * and may be the producer, so it counts only once it has been seen to wait there. With no
     * queue either, it counts if it is a library's and several threads run it. */
    bool is_certain;
    /* The object whose loop it is, or 0. It tells two pools with one loop and no queue apart. */
    uint64_t owner;
};

/* A call that the code of a loop makes on a queue. */
struct queue_call {
    enum { QUEUE_TAKE, QUEUE_GIVE, QUEUE_END_TASK } kind;
    uint64_t queue; /* whatever tells it from the loop's other queues: an address, a field */
};

/* Starts out zero at each look. */
struct runtime_thread {
    struct thread *thread;
    uint64_t handle; /* the reader's own, from one step to the next */

    /* From read_threads. */
    enum thread_role role;
    const char *name; /* the runtime's, if it has one */
    bool is_runnable; /* though the kernel has it asleep: it wants the GIL, or a collection's end */
    bool polls_for_lock;      /* it keeps waking to try a lock, and will not give up */
    struct work_queue *queue; /* of a pool that the runtime lists */
    enum managed_task_state task_state;
    /* Changes whenever this worker goes on to another task: a count, or the task's address. 0 if
     * unknown. A reader may set it in read_loop too, and `task_state` likewise. */
    uint64_t task_mark;
    const char *why; /* it has that `task_state`, as in struct thread; may be NULL */
    /* The same for threads that were started with the same code, or 0. One that has never shown a
     * stack is taken for a worker if others of its `entry` are. */
    uint64_t entry;

    /* Set by the caller. */
    bool wants_stack, wants_wait;
    /* From read_stacks, in the snapshot's arena and with `library` set in each frame. For the later
     * steps, the caller puts here the last stack that it has, and sets `call` by it. */
    const struct stack *stack;
    const struct blocking_call *call; /* the outermost of the innermost library frames, or NULL */

    /* From read_waits, which also completes `thread->wait`. A hash of what a wait with a timeout is
     * about: the awaited object, or the variables of a loop that sleeps. If the thread wakes and
     * comes back with the same, it has only tried again; with another, it has got on. 0 if unknown.
     */
    uint64_t attempt;
};

struct runtime_view {
    struct look_context *look;
    struct runtime_thread *threads; /* parallel to the snapshot's */
    struct work_queue *queues;
    uint64_t heap_epoch; /* changes when objects may have moved */
    /* Any mapping of the runtime's own binary, from read_threads. A thread with no role is left to
     * the search for native pools, unless its native stack has a frame of that binary. */
    const struct mapping *code;
};

enum reading {
    READING_DONE,
    READING_LATER,  /* the runtime is starting: ask at the next look */
    READING_FAILED, /* with the reason in `error` */
};

struct runtime_reader {
    const char *name;                  /* "Java" */
    const struct blocking_call *calls; /* up to one with no pattern; the first match counts */
    const char *io_advice;
    /* read_stacks pauses the host. It is then called seldom, and may answer for every thread. */
    bool stacks_pause_host;

    /* As in `struct pool_source`. */
    void *(*open)(struct look_context *look);
    void (*close)(void *state);

    /* If it fails but has set the roles, stacks are still asked for and are all there is to go by.
     */
    enum reading (*read_threads)(void *state, struct runtime_view *view, struct error *error);
    /* A stack that cannot be had, as of a thread that is running, stays NULL. */
    enum reading (*read_stacks)(void *state, struct runtime_view *view, struct error *error);
    /* False if the thread's code shows no loop. May be NULL. */
    bool (*read_loop)(void *state, struct runtime_view *view, struct runtime_thread *thread,
                      struct work_loop *loop);
    /* The first tasks, at most `limit`, in the order in which they will run. Returns how many. */
    size_t (*read_tasks)(void *state, struct runtime_view *view, const struct work_queue *queue,
                         struct queued_task *tasks, size_t limit);
    /* `thread->wait` comes with the kind and advice of `call`. This corrects them if the objects
     * know better, and adds what they show:
     *   need      need_pool(queue->pool) for a queued task; need_thread() for a lock's owner, a
     *             task's runner or a class's initialiser; NEED_OUTSIDE for another process
     *   resource  from view_resource(), if it waits to borrow a connection or a permit
     *   expires   by the whole timeout, where the kernel knows only what is left of it
     *   repeats   if the timeout that the kernel shows is only the runtime's way to wait */
    void (*read_waits)(void *state, struct runtime_view *view);
    /* Adds what waits without a thread, by snapshot_add_coroutine(), each with its stack and its
     * wait. It is called just before read_waits, and only in a look that goes deep. In any other,
     * read_threads sets the snapshot's `has_unread_coroutines` if there may be some. May be NULL.
     */
    void (*read_coroutines)(void *state, struct runtime_view *view);
};

extern const struct runtime_reader dotnet_reader, jvm_reader, python_reader;

#define FOR_EACH_RUNTIME_THREAD(item, view) \
    FOR_EACH(item, (view)->threads, (view)->look->snapshot->thread_count)

/* NULL if there is no such thread. */
struct runtime_thread *view_thread(const struct runtime_view *view, pid_t inner_tid);

/* The outermost of `calls` among the innermost library frames, or NULL. */
const struct blocking_call *blocking_call_in(const struct blocking_call *calls,
                                             const struct stack *stack);

/* Of the calls that one loop makes, the one by which it takes its work; or NULL. */
const struct queue_call *loop_take_of_work(const struct queue_call *calls, size_t count);

/* The queue at `address`. `*is_new` says that it is yet to be filled in; its length is unknown. */
struct work_queue *view_queue(struct runtime_view *view, uint64_t address, bool *is_new);

/* The snapshot's resource with this id, added if need be. With no holders given, those threads are
 * inferred to be its holders that are further on in a function where others wait for it. */
struct resource *view_resource(struct runtime_view *view, uint64_t id, bool *is_new);
void view_add_holder(struct runtime_view *view, struct resource *resource, struct thread *holder);
