/* What a source remembers of each thread and pool from one look to the next. */
#pragma once

#include "pools/native/motion.h"
#include "threads/pthreads.h"

#include <uthash.h>

struct member {
    pid_t inner_tid;
    struct pthread_birth birth;
    struct motion motion;
    uint64_t tie; /* the source's own: what it has found the thread to belong to, or 0 */

    unsigned look, searches;
    uint64_t searched_at; /* the thread's count of wakeups then */
    UT_hash_handle hh;
};

struct ledger {
    uint64_t id;
    struct pool *pool; /* in this look, if `pool_look` is the roster's */
    unsigned look, pool_look;
    const char *role; /* the source's own: a constant, or NULL */

    /* Of a queue that can be read, at the last look. */
    uint64_t head, takes;
    int64_t queued;
    int workers;
    unsigned grown_look;

    struct wait home; /* where an idle worker was last seen to wait; with no pointers */
    UT_hash_handle hh;
};

struct roster {
    struct member *members;
    struct ledger *ledgers;
    struct pthread_layout layout;
    bool has_layout;
    unsigned look;
};

/* A roster to close with roster_close(). */
struct roster *roster_open(struct look_context *look);
void roster_close(void *roster);

/* Begins a look: admits new threads and forgets those that have ended. */
void roster_call(struct roster *roster, struct look_context *look);
struct member *roster_member(const struct roster *roster, const struct thread *thread);

/* Sets `tie` to the first non-zero answer of `recognise` for a pointer that the thread keeps. A
 * thread with none is asked again after it has run. */
uint64_t roster_tie(struct roster *roster, struct look_context *look, const struct thread *thread,
                    uint64_t (*recognise)(struct target *, const struct member *, uint64_t root));

/* Adds a worker that is inside a task, as running or blocked, and its moves to the progress. */
void roster_add_busy(struct roster *roster, struct look_context *look, struct pool *pool,
                     struct thread *thread);

/* That of a pool: new, unless the last look asked for it too. */
struct ledger *roster_ledger(struct roster *roster, uint64_t id);

/* For a library whose pools cannot be found without the descriptors of threads. */
void roster_check_layout(const struct roster *roster, struct look_context *look,
                         const char *library);
