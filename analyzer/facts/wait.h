/* How a thread waits, and what must happen before it can go on. */
#pragma once

#include "facts/stack.h"

/* A timeout this long is a hang to whoever is waiting for the service. */
enum { ENDLESS_TIMEOUT_S = 60 };

enum wait_kind {
    WAIT_NONE,   /* running, or not known */
    WAIT_RESULT, /* a future, a task handle */
    WAIT_ALL,    /* several results */
    WAIT_ANY,    /* one of several results */
    WAIT_CONDVAR,
    WAIT_SEMAPHORE,
    WAIT_FUTEX,
    WAIT_BARRIER,
    WAIT_LOCK,
    WAIT_JOIN,
    WAIT_ROOM, /* in a full queue */
    WAIT_SLEEP,
    WAIT_READ,
    WAIT_WRITE,
    WAIT_ACCEPT,
    WAIT_POLL,   /* poll, select, epoll: an event loop */
    WAIT_SYSTEM, /* any other system call */
    WAIT_KINDS
};

/* Waits that something outside the process can end. */
static inline bool wait_is_io(enum wait_kind kind)
{
    return kind == WAIT_READ || kind == WAIT_WRITE || kind == WAIT_ACCEPT || kind == WAIT_POLL ||
           kind == WAIT_SYSTEM;
}

enum need_kind {
    NEED_POOL,    /* `pool` must get to more of its queue */
    NEED_THREAD,  /* `thread` must go on: it owns the lock, is joined, or runs the task */
    NEED_ALL,     /* of `parts` */
    NEED_ANY,     /* of `parts` */
    NEED_OUTSIDE, /* a timer, another process, or anything else that may yet happen */
};

/* A task that somebody waits for. Any field may be missing. */
struct task {
    uint64_t id;
    const char *function;
    const struct stack *submitted_at;
};

/* An edge of the wait-for graph. Needs form a tree: none has two parents. */
struct need {
    enum need_kind kind;
    struct pool *pool;
    struct thread *thread;
    struct need *parts, *prev, *next; /* utlist */
    const struct task *task;
    /* What the need is inferred from, to follow "inferred; ". NULL if it is proven. */
    const char *inferred_from;
};

struct wait {
    enum wait_kind kind;
    uint64_t object; /* the address waited on, if any */
    int fd;          /* the descriptor waited on, or -1 */
    bool expires;    /* ends by itself within ENDLESS_TIMEOUT_S */
    bool repeats;    /* known to start over when it expires: a polling or retry loop */
    bool pinned;     /* a coroutine keeps its thread while it waits, and that is the fault */
    bool may_pace; /* a loop of sleeps that, unless it has a need, may be a long task pacing itself
                    */
    /* NULL if unknown. Then a wait that expires or is for I/O may end at any time, and any other
     * needs some thread of the process to be going. */
    struct need *need;
    struct resource *resource; /* that it waits to borrow from, or NULL */
    struct link *link;         /* that it waits on, or NULL; one of the snapshot's `links` */
    bool hears_clients; /* it is in accept, or polls or reads a listener or a client's connection */
    bool is_inward;     /* it polls only descriptors that no other process can make ready */
    bool is_signals_only; /* its NEED_OUTSIDE stands only for a signal's handler */
    const char *detail;   /* for people: "open /run/jobs.fifo", "socket to 127.0.0.1:8080" */
    const char *advice;   /* the fix in the runtime's own words, to follow "at FILE:LINE, " */
};
