/* What adapters and poolwatch.h tell the record. Pools and tasks go by keys, as a rule their
 * addresses; a key that is not in the record is ignored. `frame` is FRAME() of the exported hook.
 */
#pragma once

#include "record/slots.h"

/* Says where a task comes from, before it is queued. */
void note_submit(uintptr_t pool, uintptr_t frame);

struct pool_facts {
    enum pool_library library;
    const char *name; /* or NULL */
    int max_workers;  /* or WORKERS_UNKNOWN, or WORKERS_UNLIMITED */
    uintptr_t created_at, function;
};

void note_pool_created(uintptr_t pool, struct pool_facts facts);
void note_pool_resized(uintptr_t pool, int max_workers);
void note_pool_emptied(uintptr_t pool);
void note_pool_destroyed(uintptr_t pool);
/* Tells a pool from a later one with the same key. */
uint64_t pool_birth(uintptr_t pool);
bool pool_has_backlog(uintptr_t pool);

struct task_facts {
    uintptr_t pool; /* that will run it, or 0 */
    uintptr_t submitted_at, function;
    struct await needs; /* before it can be queued */
};

/* A task with key 0 is only counted, and cannot be awaited. */
void note_task_created(uintptr_t task, const struct task_facts *facts);
void note_task_queued(uintptr_t pool, uintptr_t task);
void note_task_withdrawn(uintptr_t pool, uintptr_t task);
void note_task_started(uintptr_t pool, uintptr_t task);
/* The latest task that this thread has started gives the thread back. */
void note_task_returned(void);
/* It has returned, but is done only when `leader` is. */
void note_task_follows(uintptr_t task, uintptr_t leader);
void note_task_done(uintptr_t task);

struct await await_of(const void *const *tasks, size_t count, bool any);
void note_await_begin(struct await await);
void note_await_end(bool done, uintptr_t frame);
