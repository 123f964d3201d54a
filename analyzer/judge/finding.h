/* What the verdict says. A finding points at no thread or pool, so that one read back from a saved
 * report is as good as a new one. */
#pragma once

#include "facts/snapshot.h"

/* Weakest first. */
enum finding_kind {
    FINDING_SUSPECT,
    FINDING_HAZARD,
    FINDING_SATURATION,
    FINDING_STARVATION,
    FINDING_DEADLOCK,
    FINDING_KINDS
};

enum cause {
    CAUSE_BLOCKED,    /* the waits do not lead back to the pool, as far as can be seen */
    CAUSE_GROWTH,     /* work moves only when the pool adds a worker, which blocks in turn */
    CAUSE_SELF,       /* workers wait for their own queue */
    CAUSE_POOL_CYCLE, /* pools wait for each other */
    CAUSE_LOCK,       /* workers wait for a lock whose owner waits for the pool */
    CAUSE_SOCKET,     /* workers wait for a connection that only they can serve */
    CAUSE_THREAD,     /* workers wait for a thread that waits for the pool */
    CAUSE_LOCK_CYCLE, /* threads hold locks that the others want; there may be no pool */
    CAUSE_RESOURCE,   /* threads that hold one of a resource wait for another of it */
    CAUSE_CLIENTS,    /* clients go unanswered, and no pool explains it */
    CAUSE_STANDSTILL, /* every thread waits for another, and no pool explains it */
    CAUSE_PILE_UP,    /* threads that each serve a client stay in the same wait */
    CAUSES
};

enum awaits {
    AWAITS_UNKNOWN,
    AWAITS_OWN_POOL,
    AWAITS_OTHER_POOL,
    AWAITS_THREAD,
    AWAITS_RESOURCE,
    AWAITS_KINDS
};

/* How well a pool or a resource has kept up over the last few seconds. -1 where unknown. */
struct load {
    int64_t delay_ms; /* that the waiting work must wait for its turn */
    double arrivals_per_s, served_per_s;
    double blocked_share; /* of the workers' time, from 0 to 1 */
    bool estimated;       /* tasks are not counted: the rates may be lower, and the delay longer */
};

#define LOAD_UNKNOWN ((struct load){-1, -1, -1, -1, false})

/* Where a pool's workers spend their blocked time. */
struct blocked_site {
    const struct stack *stack;
    enum wait_kind wait;
    double share; /* of all the blocked time, from 0 to 1 */
    struct blocked_site *prev, *next;
};

/* One thread's wait for one task. */
struct awaited_task {
    pid_t waiter;
    pid_t runner; /* 0 if it has not started */
    struct task task;
    struct awaited_task *prev, *next;
};

/* Threads with the same stack that wait in the same way. */
struct waiters {
    pid_t *tids; /* ascending */
    size_t count;
    const char *name; /* of the first */
    enum thread_kind thread_kind;
    enum activity activity;
    const char *why; /* they have that activity */
    enum wait_kind wait;
    bool repeats;
    bool expires; /* the wait has a timeout, shorter than ENDLESS_TIMEOUT_S */
    bool pinned;  /* as in struct wait */
    bool holds;   /* the resource or lock that the others wait for */
    enum awaits awaits;
    const char *awaited_name; /* of the pool, thread or resource */
    pid_t awaited_tid;        /* for AWAITS_THREAD: whom the first waits for */
    enum thread_kind awaited_kind;
    uint64_t awaited_id; /* the `id` of the party waited for, or 0 */
    const char *detail, *advice;
    const struct stack *stack;
    struct awaited_task *tasks;
    struct waiters *prev, *next;
};

enum role {
    ROLE_CAUSE,
    ROLE_PARTNER, /* the cause waits for it: the rest of the cycle, or a lock's owner */
    ROLE_VICTIM,  /* it waits for the cause */
    ROLE_BYSTANDER,
    ROLES
};

/* A pool, a resource, or threads outside any pool. The `workers` and `waiters` of a resource are
 * its holders, `max_workers` is its size, and `queued` counts the threads that wait for one. */
struct party {
    uint64_t id;
    enum role role;
    pid_t pid; /* if it is in another process than the finding; else 0 */
    const char *program;
    bool is_pool, is_resource; /* never both */
    bool is_event_loop, is_lock;
    bool of_processes; /* the tids of its waiters are pids */
    const char *name, *library, *stopgap;
    const struct stack *created_at;
    int workers, max_workers, blocked, idle;
    int unknown;             /* workers that wait, inside a task or not */
    int self_waiting;        /* blocked on work queued to this same pool */
    int64_t queued;          /* or QUEUE_UNKNOWN */
    bool queued_at_least;    /* counting stopped there */
    const char *doubt;       /* why the queue could not be counted */
    bool queued_are_clients; /* no queue could be read, so `queued` counts waiting clients */
    struct origin *origins;
    struct load load;           /* of a pool or resource */
    struct blocked_site *sites; /* of the cause of a saturation, largest share first */
    uint64_t tasks_started;
    int64_t stalled_ms;       /* or, in a saturation, how long it has been behind */
    int64_t longest_block_ms; /* of any one of its blocked threads */
    struct waiters *waiters;  /* those most to blame first */
    struct party *prev, *next;
};

/* One process on the way of a wait, and how the wait leaves it. */
struct step {
    pid_t pid;
    const char *program;
    struct process_identity identity;
    const char *pool;        /* that `waiters` work for, or NULL */
    int clients;             /* that wait for it */
    struct waiters *waiters; /* most of those that wait; NULL if no thread does, as in a proxy */

    int links;            /* on which it waits for what comes next; 0 at the end of the way */
    bool links_are_quiet; /* a pool of connections, with no request in sight */
    enum link_kind link;
    const char *address; /* or path */
    const char *from;    /* the address of the first such connection's own end */
    enum link_end end;
    struct step *prev, *next;
};

struct moment {
    int64_t ago_ms;
    int workers, blocked;
    int64_t queued;
};

struct finding {
    enum finding_kind kind;
    enum cause cause;
    const char *inferred_from; /* NULL if proven */
    int64_t unix_ms;           /* when it was found */
    pid_t pid;
    const char *program;
    struct process_identity identity;
    uid_t uid;                       /* a page quotes only the source that this user may read */
    uint64_t episode;                /* the same in every report of one incident; not saved */
    struct waiting_clients *clients; /* of the listeners that have any */
    struct party *parties;           /* the cause first, then partners, then victims */
    /* If the trouble leaves one process: the way from the clients to the end of the waits. */
    struct step *chain;
    bool chain_is_cycle;     /* its last step leads back to an earlier one */
    struct step *neighbours; /* others at the server where it ends, which may hold what it wants */
    int tasks_to_deadlock;   /* of a hazard: so many of these waits at once; 0 if unknown */
    struct moment *timeline; /* of the cause, oldest first */
    size_t moments;
    struct caveat *caveats;
    struct finding *prev, *next;
};

/* The end of an episode. */
struct recovery {
    const struct finding *finding; /* the last one reported for it */
    enum finding_kind was;         /* in hindsight: a deadlock that ends was starvation */
    int64_t lasted_ms;
};

/* Every pool and group of threads in a process, healthy or not. */
struct overview {
    pid_t pid;
    const char *program;
    struct process_identity identity;
    size_t thread_count;
    struct party *parties;           /* pools first */
    struct waiting_clients *clients; /* of every listener */
    struct caveat *caveats;
};
