/* The facts of one look at one process: its threads, the pools that they form, and what they wait
 * for. Capture writes them. From then on they are only read. */
#pragma once

#include "base/arena.h"
#include "facts/link.h"
#include "facts/wait.h"

#include <sys/types.h>

enum run_state {
    RUN_UNKNOWN, /* the kernel was not asked */
    RUN_RUNNING, /* or ready to */
    RUN_WAITING,
    RUN_STOPPED, /* by a signal, a debugger or a freezer */
};

enum { SYSCALL_NONE = -1, SYSCALL_UNKNOWN = -2 };

struct kernel_state {
    enum run_state state;
    long syscall;
    uint64_t arguments[6];
    uint64_t sp, pc;  /* 0 if unknown */
    uint64_t cpu_ns;  /* spent running or ready to run */
    uint64_t run_ns;  /* the running part of that */
    uint64_t wakeups; /* times it got a CPU; while this stands still, so does the thread */
};

/* The stack and instruction pointers fix the call, though not its arguments. */
static inline bool kernel_is_in_same_call(const struct kernel_state *a,
                                          const struct kernel_state *b)
{
    return a->sp == b->sp && a->pc == b->pc;
}

enum activity {
    ACTIVITY_RUNNING,
    ACTIVITY_IDLE,    /* waits for work, and would take it */
    ACTIVITY_BLOCKED, /* waits, sleeps or polls inside a task */
    ACTIVITY_UNKNOWN, /* waits, and this look could not tell whether inside a task */
};

enum thread_kind {
    THREAD_OF_KERNEL,
    /* These wait without holding a thread of the kernel's. Together they are called coroutines. */
    THREAD_GOROUTINE,
    THREAD_VIRTUAL,    /* Java's */
    THREAD_ASYNC_TASK, /* an asyncio task, or a chain of suspended async functions */
    THREAD_KINDS
};

/* Anything that runs code and can wait. */
struct thread {
    enum thread_kind kind;
    uint64_t id;     /* of a coroutine: the same in every look at it */
    pid_t tid;       /* as this analyzer sees it; of a coroutine, its number for people */
    pid_t inner_tid; /* as its own PID namespace does: what mutexes and runtimes hold */
    const char *name;
    struct kernel_state kernel;
    /* How long it has been seen not to run at all. Of a coroutine: at least so long, or 0. */
    int64_t still_ms;
    /* Changes whenever it does work: it ends a task, or moves data. A wake that ends in the same
     * wait is no work. For a coroutine, a hash of what it waits for and where will do. */
    uint64_t progress;
    bool polls;    /* since then it has gone from one timed wait to the next */
    bool computes; /* it, or a child process of its own, has lately kept a CPU busy */

    struct wait wait;
    const struct stack *stack; /* NULL until somebody needs it; a runtime may put its own here */
    bool managed;              /* its libc calls are a runtime's, and say nothing about pools */
    bool runs_scripts;         /* through generated code, where a dry run would mistake its loop */
    bool is_awaited; /* a coroutine for whose return somebody outside waits: main, or a handler */
    bool is_housekeeping; /* a runtime's own, which can end no wait of the program's */

    /* Known only from a record. */
    uint64_t hook_frame;     /* frame address of the hook that it waits in, or 0 */
    uint64_t thread_pointer; /* or 0 */

    uint64_t wait_site; /* the same for native threads that wait with the same stack; or 0 */

    struct pool *pool;
    uint64_t dispatch;          /* where its task returns to in a native worker's loop; or 0 */
    enum activity activity;     /* of a worker */
    const char *why;            /* it has that activity: "it waits under the loop's dispatch" */
    struct thread *prev, *next; /* among the workers of `pool` */
    struct thread *next_coroutine;
    size_t coroutine_index; /* among those of this snapshot */
};

enum { QUEUE_UNKNOWN = -1 };

/* Queued tasks that were submitted from one place, or that run one function. */
struct origin {
    const struct stack *site; /* of the submit; or else of `function`, if that is set */
    const char *function;     /* that the tasks run, or NULL */
    int64_t count;
    struct origin *prev, *next;
};

struct pool {
    uint64_t id;         /* the same in every look at this process */
    size_t index;        /* among the pools of this snapshot */
    const char *name;    /* one that its owner would know */
    const char *library; /* "GThreadPool", ".NET ThreadPool"; NULL if hand-written or unknown */
    const struct stack *created_at;
    const char *stopgap; /* how to give it more threads, if its runtime has a way */

    struct thread *workers;
    int worker_count;
    int max_workers;    /* 0 if unknown or unlimited */
    bool can_grow;      /* known to add a worker when work waits */
    bool tentative;     /* threads that only look alike: never more than a suspect */
    bool is_event_loop; /* a pool of one, whose idle siblings cannot take its work */
    bool wakes_itself;  /* a timer or a descriptor may give an idle worker a task */
    bool of_processes;  /* each worker is a process */
    /* Those that this process hands its tasks to. They take the place of `workers`. */
    pid_t *processes;
    size_t process_count;

    int64_t queued;    /* never more than the truth; 0 only if it is empty; or QUEUE_UNKNOWN */
    bool more_queued;  /* counting stopped at `queued`, which so says nothing of a trend */
    const char *doubt; /* why the queue is unknown, if it was asked for: "its lock was held" */
    struct origin *origins;
    /* Changes whenever a task ends or moves data. A new worker's first task is no progress. */
    uint64_t progress;
    uint64_t tasks_started; /* or ended, so far; 0 if unknown */

    struct pool *prev, *next;
};

/* Connections, permits or the like, which threads borrow and give back. Those that wait for one
 * have it as their `wait.resource`. */
struct resource {
    uint64_t id; /* the same in every look at this process */
    const char *name, *library, *stopgap;
    int size;     /* 0 if unknown */
    bool is_lock; /* a mutex: it has no size that could be raised */
    /* With none given and no `inferred_from`, the judge takes those threads for its holders that
     * are further on in a function in which others wait for it. */
    struct thread **holders;
    size_t holder_count;
    bool all_holders_known;    /* so that nothing else can give one back */
    const char *inferred_from; /* NULL if the holders are proven */
    struct resource *prev, *next;
};

/* A wait of a worker for its own pool that a spare worker ended. */
struct hazard {
    struct pool *pool;
    int workers; /* at the time */
    pid_t tid;
    enum wait_kind wait;
    const char *advice; /* as in struct wait; may be NULL */
    const struct stack *stack;
    const struct stack *submitted_at;
    const char *inferred_from; /* NULL if proven */
    struct hazard *prev, *next;
};

/* Something that could not be seen, in one line. */
struct caveat {
    const char *text;
    bool blind;        /* so much that finding nothing does not mean healthy */
    bool threads_seen; /* the process's threads and clients are in view all the same */
    struct caveat *prev, *next;
};

struct snapshot {
    struct arena arena; /* owns all below, but for stacks and names that outlive the look */
    pid_t pid;
    const char *program;
    struct process_identity identity;
    uid_t user;      /* whose files the process may read */
    bool is_witness; /* nobody asked about it: it is looked at because a wait leads to it */
    bool is_paused;  /* it is stopped or gone, so that it stands still says nothing */
    /* Set before the sources look. A report is about to be made, so every thread that is not idle
     * needs a fresh stack and its wait followed, even if that means pausing a runtime. */
    bool for_report;
    const char *doubt; /* a question that this look left open, and the next may answer; or NULL */
    struct thread *threads; /* by ascending inner_tid */
    size_t thread_count;
    struct thread *coroutines;
    size_t coroutine_count;
    bool has_unread_coroutines; /* its runtime has some, and this look did not ask for them */
    struct pool *pools;
    size_t pool_count;
    struct resource *resources;
    struct waiting_clients *clients; /* one for each listener */
    struct link *links;              /* read only in a look that goes deep */
    const char *unread_runtime; /* "Go": it schedules tasks of its own, which nothing here reads */
    struct hazard *hazards;     /* new since the last look */
    struct caveat *caveats;
};

void snapshot_init(struct snapshot *snapshot, pid_t pid, const char *program);
void snapshot_deinit(struct snapshot *snapshot);

/* NULL if there is none. */
struct thread *snapshot_thread(const struct snapshot *snapshot, pid_t inner_tid);
struct pool *snapshot_pool(const struct snapshot *snapshot, uint64_t id);

/* It is in no pool and does not wait, until the caller says otherwise. */
struct thread *snapshot_add_coroutine(struct snapshot *snapshot, enum thread_kind kind, uint64_t id,
                                      pid_t number);

/* A pool with no workers and an unknown queue. */
struct pool *snapshot_add_pool(struct snapshot *snapshot, uint64_t id, const char *name);
void pool_add_worker(struct pool *pool, struct thread *thread, enum activity activity);
int pool_count(const struct pool *pool, enum activity activity);
bool pool_is_all_blocked(const struct pool *pool);

struct resource *snapshot_add_resource(struct snapshot *snapshot, uint64_t id, const char *name);
/* The caller makes sure that it is not a holder yet. */
void resource_add_holder(struct snapshot *snapshot, struct resource *resource,
                         struct thread *holder);

/* Whether it is a blocked worker, or another thread that waits. */
bool thread_is_blocked(const struct thread *thread);
bool resource_is_held_by(const struct resource *resource, const struct thread *thread);

struct need *need_pool(struct snapshot *snapshot, struct pool *pool, const char *inferred_from);
struct need *need_thread(struct snapshot *snapshot, struct thread *thread,
                         const char *inferred_from);
/* NEED_ALL, NEED_ANY or NEED_OUTSIDE. */
struct need *need_new(struct snapshot *snapshot, enum need_kind kind);
void need_add_part(struct need *whole, struct need *part);

/* Says that an answer is unknown for now, as in "the queue's lock was held". The first one stays.
 */
void snapshot_add_doubt(struct snapshot *snapshot, const char *text);
/* Says that something cannot be seen in this process at all. */
void snapshot_add_caveat(struct snapshot *snapshot, const char *text, bool blind);
