/* Which threads of .NET, the JVM or CPython form a pool, and is it getting on?
 *
 * A runtime's reader hands over stacks and objects (runtimes/runtime.h). The stages declared here
 * judge them in the same way for every runtime and framework. A pool is either one that the runtime
 * lists, or threads with the same loop at the bottom of their stacks, which idle where that loop
 * waits for work and are blocked anywhere else. */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/runtime.h"
#include "capture/threads/progress.h"

/* What is remembered of a thread from one look to the next. */
struct thread_history {
    int64_t first_seen_ms;
    /* Of a thread with no role: whether its native stack shows the runtime's code. */
    enum { CODE_UNKNOWN, CODE_NATIVE, CODE_OF_RUNTIME } code;

    uint64_t stack_hash;    /* of its last stack; 0 if it has had none */
    uint64_t stack_wakeups; /* while the thread's are the same, so is its stack */
    uint64_t stack_pointer;
    uint64_t asked_wakeups; /* when the runtime was last asked for it */
    int64_t asked_ms;
    bool was_asked;

    bool is_lent;     /* by its pool, to a library's task that waits for other work */
    uint64_t pool_id; /* 0 if it was in none */
    struct progress progress;
    enum worker_step step; /* in this look */
    int retries;           /* in a row */

    uint64_t own_pool_wait; /* the stack in which it waits for a task of its own pool, or 0 */
    enum wait_kind own_pool_wait_kind;
    bool own_pool_wait_is_proven;
    char own_pool_advice[256];
};

enum { SAMPLED_TASKS = 256 };

struct pool_history {
    uint64_t progress, tasks_started;
    uint64_t taken, heap_epoch;
    uint64_t queued_tasks[SAMPLED_TASKS]; /* the addresses of the first, sorted */
    size_t queued_count;
    uint64_t departures;        /* tasks that have left the queue since the last look */
    int64_t exhausted_since_ms; /* no worker has been idle, and most are blocked; or 0 */
};

/* A runtime in one process. */
struct managed_runtime {
    const struct runtime_reader *reader;
    void *state; /* the reader's */

    struct id_table threads;    /* of thread_history, by tid */
    struct id_table pools;      /* of pool_history, by the pool's id */
    struct id_table stacks;     /* of kept_stack, by hash */
    struct id_table idle_sites; /* where loops have been seen to wait for work */
    struct id_table hazards;    /* the lines that have been reported as such */

    enum reading reading; /* of its threads, in the last look */
    int64_t asked_ms, ask_interval_ms;
    struct error stacks_error; /* empty if the last reading succeeded */
};

/* One look at it. */
struct managed_look {
    struct managed_runtime *runtime;
    struct runtime_view view;
    struct snapshot *snapshot;
    struct thread_history **histories; /* parallel to the snapshot's threads */
    int64_t now_ms;
};

static inline struct thread_history *history_of(const struct managed_look *look,
                                                const struct thread *thread)
{
    return look->histories[thread - look->snapshot->threads];
}

static inline struct runtime_thread *facts_of(const struct managed_look *look,
                                              const struct thread *thread)
{
    return &look->view.threads[thread - look->snapshot->threads];
}

static inline bool is_waiting(const struct runtime_thread *facts)
{
    return facts->thread->wait.kind != WAIT_NONE && !facts->is_runnable;
}

static inline bool shows_stacks(const struct managed_look *look)
{
    return look->view.look->thorough || look->snapshot->for_report;
}

/* The stages, in the order in which they run. */

/* Reads the stacks that are needed and not known, and gives each thread its last one. */
void managed_read_stacks(struct managed_look *look);
/* Gives a queue and a task state to the threads that run a loop of the program's or a library's. */
void managed_find_loops(struct managed_look *look);
/* Adds a pool for each queue. */
void managed_add_pools(struct managed_look *look);
/* Forgets the need of each thread that has gone on since the look began. It follows the reader's
 * read_waits. */
void managed_drop_later_waits(struct managed_look *look);
/* Sets each pool's `progress` and `tasks_started`, and each worker's `step`. */
void managed_track_progress(struct managed_look *look);

/* The index of the frame that made the `call` of a thread that has one. */
size_t managed_caller_index(const struct runtime_thread *facts);

/* A stack that some thread had in the last look or has in this one; else NULL. */
const struct stack *managed_kept_stack(struct managed_runtime *runtime, uint64_t hash);
void managed_release_stacks(struct managed_runtime *runtime);
