/* How .NET and the JVM are watched. Every look reads the pools from the heap, which the host cannot
 * feel. The runtime itself is asked, for stacks, only once a pool has stalled with work queued. If
 * the heap cannot be read, those stacks are all there is to go by. */
#pragma once

#include "pools/source.h"
#include "runtimes/managed/witness.h"

struct inquiry;

/* A library function that a task may block in. */
struct blocking_call {
    const char *pattern; /* of fnmatch(3) */
    enum wait_kind kind; /* WAIT_NONE for one that runs tasks: no wait is looked for beyond it */
    const char *advice;
};

enum reading {
    READING_DONE,
    READING_TOO_EARLY, /* the runtime is starting, or has no pool yet */
    READING_FAILED,
};

struct runtime {
    const char *name;
    const struct blocking_call *calls; /* up to one with no pattern; the first match counts */
    const char *io_advice, *stopgap;
    /* Whether a thread of this name is the runtime's own, and runs none of the program's code. */
    bool (*is_service)(const char *name);

    /* Adds the pools, from memory. */
    enum reading (*read_pools)(struct inquiry *inquiry, struct look_context *look,
                               struct error *error);
    /* Asks for stacks, and enters them with inquiry_hear(). */
    bool (*ask)(struct inquiry *inquiry, struct look_context *look, struct error *error);
    /* Enters what memory tells of who waits for what. Follows `ask`, even one that failed. */
    void (*trace_waits)(struct inquiry *inquiry, struct look_context *look);
};

/* A runtime's state embeds this. */
struct inquiry {
    const struct runtime *runtime;
    struct memos witnesses;
    struct arena answer; /* the stacks and text of the last one */
    struct jam *jams; /* the pools that had work queued behind blocked workers at the last look */
    int64_t asked_ms, patience_ms;
    struct error refusal; /* why the last question failed; empty if it did not */

    /* For read_pools() to set. */
    bool timer_pending; /* an idle pool has tasks that are not yet due */
    int lock_waiters;   /* threads that want a lock of the runtime's, in a pool or not */
    bool task_waits;    /* some worker waits inside a task */
};

/* The longest that one question may hold up the watcher. */
enum { ASK_LIMIT_MS = 3000 };

void inquiry_init(struct inquiry *inquiry, const struct runtime *runtime);
void inquiry_deinit(struct inquiry *inquiry);
/* The `look` of a pool source. */
void inquiry_look(void *state, struct look_context *look);

/* Enters a thread's stack, which is in `answer`. Returns its testimony, to be completed. */
struct testimony *inquiry_hear(struct inquiry *inquiry, const struct thread *thread,
                               const struct stack *stack);
struct witness *inquiry_witness(const struct inquiry *inquiry, const struct thread *thread);
struct testimony *inquiry_testimony(const struct inquiry *inquiry, const struct thread *thread);

/* Whether the name of some thread matches a pattern. */
bool has_thread_named(const struct snapshot *snapshot, const char *pattern);
