/* What is known of a runtime's threads from one look to the next. */
#pragma once

#include "threads/memos.h"

/* What a runtime said of one thread when it was last asked. */
struct testimony {
    int64_t given_ms; /* 0 if it never was */
    uint64_t wakeups; /* the thread's, at that time */
    bool expires;     /* its wait, at that time */
    int retries;      /* how often it has since run and come back to the same stack */

    const char *name;
    const struct stack *stack;
    uint64_t stack_hash;
    const char *pool_name; /* if the stack is a worker's */
    const char *pool_library;
    bool in_task;
    bool serves; /* the task answers a request from the network */

    enum wait_kind wait;
    const char *advice;
    bool never_gives_up;   /* a timeout that the kernel shows is only the runtime's way to poll */
    uint64_t awaited_pool; /* a pool's id, or 0 */
    pid_t awaited_thread;  /* an inner tid, or 0 */
    const char *inferred_from;
};

struct witness {
    struct memo memo;
    struct testimony testimony;
    uint64_t stirs; /* looks that found it woken inside a task, and not by a timeout */

    /* As of the last look. */
    bool blocked;
    uint64_t wakeups;
    int64_t seen_ms;
    int64_t timeout_ms;         /* what was left of it, or NO_TIMEOUT */
    int64_t longest_timeout_ms; /* since it last stirred */
};
