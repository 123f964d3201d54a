/* One look at one process: its threads and the pools that they form. */
#pragma once

#include "base/arena.h"
#include "model/wait.h"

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
};

struct thread {
    pid_t tid;       /* as this analyzer sees it */
    pid_t inner_tid; /* as its own PID namespace does: what mutexes and runtimes hold */
    const char *name;
    struct kernel_state kernel;
    int64_t still_ms;  /* how long it has been seen not to run at all */
    uint64_t progress; /* grows whenever it gets on, as opposed to polling or logging */
    bool polls;        /* since then it has gone from one timed wait to the next */
    bool computes;     /* it, or a child process of its own, has lately kept a CPU busy */

    struct wait wait;
    const struct stack *stack; /* NULL until somebody needs it; a runtime may put its own here */
    bool managed;              /* its libc calls are a runtime's, and say nothing about pools */

    /* Known only from a record. */
    uint64_t hook_frame;     /* frame address of the hook that it waits in, or 0 */
    uint64_t thread_pointer; /* or 0 */

    uint64_t wait_site; /* the same for native threads that wait with the same stack; or 0 */

    struct pool *pool;
    uint64_t dispatch;          /* where its task returns to in a native worker's loop; or 0 */
    enum activity activity;     /* of a worker */
    struct thread *prev, *next; /* among the workers of `pool` */
};

enum { QUEUE_UNKNOWN = -1 };

/* Queued tasks that were submitted from one place, or that run one function. */
struct origin {
    const struct stack *site; /* of the submit; or else of `function`, if that is set */
    const char *function;     /* that the tasks run, or NULL */
    int64_t count;
    struct origin *prev, *next;
};

/* How well a pool or a resource has kept up over the last few seconds. -1 where unknown. */
struct load {
    int64_t delay_ms; /* that the waiting work must wait for its turn */
    double arrivals_per_s, served_per_s;
    double blocked_share; /* of the workers' time, from 0 to 1 */
    bool estimated;       /* tasks are not counted: the rates may be lower, and the delay longer */
};

#define LOAD_UNKNOWN ((struct load){-1, -1, -1, -1, false})

/* What successive looks have shown of a pool or a resource. The clocks set it, not the sources.
 * The workers of a resource are its holders, and its backlog is the threads that wait for one. */
struct timing {
    int64_t backlog; /* `queued`, or waiting clients in its place; or QUEUE_UNKNOWN */
    bool backlog_is_clients;
    bool stalled;            /* every worker is blocked, with no progress */
    int64_t stalled_ms;      /* for so long */
    int64_t starved_ms;      /* and with a backlog */
    int64_t steady_ms;       /* since it last added a worker */
    bool grows_when_stalled; /* it has been seen to add a worker during a stall */
    int64_t behind_ms;       /* with a backlog, whether tasks end or not */
    bool backlog_persists;   /* work arrives as fast as it is done */
    bool backlog_drains;     /* none has been seen to arrive, nor any client to wait */
    struct load load;
};

/* Where a pool's workers spend their blocked time. */
struct blocked_site {
    const struct stack *stack;
    enum wait_kind wait;
    double share; /* of all the blocked time, from 0 to 1 */
    struct blocked_site *prev, *next;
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
    bool of_processes;  /* each worker is a process, and their queue is a listening socket */

    int64_t queued;   /* never more than the truth; 0 only if it is empty; or QUEUE_UNKNOWN */
    bool more_queued; /* counting stopped at `queued`, which so says nothing of a trend */
    struct origin *origins;
    /* Changes whenever a task ends or moves data. A new worker's first task is no progress. */
    uint64_t progress;
    uint64_t tasks_started; /* or ended, so far; 0 if unknown */

    struct timing timing;
    struct pool *prev, *next;
};

/* Connections, permits or the like, which threads borrow and give back. Those that wait for one
 * have it as their `wait.resource`. */
struct resource {
    uint64_t id; /* the same in every look at this process */
    const char *name, *library, *stopgap;
    int size; /* 0 if unknown */
    struct thread **holders;
    size_t holder_count;
    bool all_holders_known;    /* so that nothing else can give one back */
    const char *inferred_from; /* NULL if the holders are proven */
    struct timing timing;
    struct resource *prev, *next;
};

/* The clients of one listening socket that wait for an answer, as the kernel counts them. */
struct waiting_clients {
    const char *address; /* for people: "port 8080", or a Unix socket's path */
    uint64_t inode;      /* of the listener: processes that share it form one pool */
    int unread;          /* not accepted yet, or with a request that nobody has read */
    int unanswered;      /* their request has been read, and nothing has been sent since */
    int64_t longest_unread_ms, longest_unanswered_ms; /* -1 where the kernel keeps no times */
    struct waiting_clients *prev, *next;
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
    /* Set before the sources look. A report is about to be made, so every thread that is not idle
     * needs a fresh stack and its wait followed, even if that means pausing a runtime. */
    bool for_report;
    bool is_inconclusive;   /* it came at a bad moment, and the next look may well show more */
    struct thread *threads; /* by ascending inner_tid */
    size_t thread_count;
    struct pool *pools;
    size_t pool_count;
    struct resource *resources;
    struct waiting_clients *clients; /* one for each listener */
    int64_t unserved_ms; /* set by the clocks: for how long clients have gone unserved; or -1 */
    const char *unread_runtime; /* "Go": it schedules tasks of its own, which nothing here reads */
    struct hazard *hazards;     /* new since the last look */
    struct caveat *caveats;
};

void snapshot_init(struct snapshot *snapshot, pid_t pid, const char *program);
void snapshot_deinit(struct snapshot *snapshot);

/* NULL if there is none. */
struct thread *snapshot_thread(const struct snapshot *snapshot, pid_t inner_tid);
struct pool *snapshot_pool(const struct snapshot *snapshot, uint64_t id);

/* A pool with no workers and an unknown queue. */
struct pool *snapshot_add_pool(struct snapshot *snapshot, uint64_t id, const char *name);
void pool_add_worker(struct pool *pool, struct thread *thread, enum activity activity);
int pool_count(const struct pool *pool, enum activity activity);
bool pool_is_all_blocked(const struct pool *pool);

/* Whether it is a blocked worker, or another thread that waits. */
bool thread_is_blocked(const struct thread *thread);
/* Whether all that it has is lent out, and no thread holds any. */
bool resource_has_leaked(const struct resource *resource);
bool resource_is_held_by(const struct resource *resource, const struct thread *thread);

struct need *need_pool(struct snapshot *snapshot, struct pool *pool, const char *inferred_from);
struct need *need_thread(struct snapshot *snapshot, struct thread *thread,
                         const char *inferred_from);
/* NEED_ALL, NEED_ANY or NEED_OUTSIDE. */
struct need *need_new(struct snapshot *snapshot, enum need_kind kind);
void need_add_part(struct need *whole, struct need *part);

void snapshot_add_caveat(struct snapshot *snapshot, const char *text, bool blind);
bool snapshot_is_blind(const struct snapshot *snapshot);

/* For how long every thread has been in a wait that only another can end; -1 if some is not. */
int64_t snapshot_standstill_ms(const struct snapshot *snapshot);
