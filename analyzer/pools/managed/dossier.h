/* What is known of a runtime's threads from one look to the next. */
#pragma once

#include "model/snapshot.h"

#include <uthash.h>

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

    enum wait_kind wait;
    const char *advice;
    bool never_gives_up;   /* a timeout that the kernel shows is only the runtime's way to poll */
    uint64_t awaited_pool; /* a pool's id, or 0 */
    pid_t awaited_thread;  /* an inner tid, or 0 */
    const char *inferred_from;
};

struct witness {
    pid_t tid; /* inner */
    struct testimony testimony;

    /* As of the last look. */
    uint64_t look, wakeups;
    bool awaited_others; /* it was a worker that only another thread, or data, could wake */
    uint64_t stirs;      /* how often that has happened */
    UT_hash_handle hh;
};

struct dossier {
    struct arena arena; /* for the stacks and text of the last answer */
    struct witness *witnesses;
    uint64_t look;
};

void dossier_init(struct dossier *dossier);
void dossier_deinit(struct dossier *dossier);

/* Adds a witness for each new thread, and drops those of threads that are gone. */
void dossier_update(struct dossier *dossier, const struct snapshot *snapshot);
/* Never NULL for a thread of the latest snapshot. */
struct witness *dossier_witness(const struct dossier *dossier, pid_t inner_tid);
