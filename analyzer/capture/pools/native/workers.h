/* Where each native thread waits, and in which loop it works. */
#pragma once

#include "capture/pools/native/loops.h"

/* Which of its loop's pools a worker is in. See members.h. */
struct membership {
    uint64_t queue;        /* 0 until a dry run or its idle wait has shown that */
    uint64_t idle_object;  /* on which it waits for work, or would */
    uint64_t told_by;      /* the idle object that `queue` comes from; or 0 */
    bool was_counted;      /* its own copy has been run through the queue */
    bool was_tested;       /* and has been seen to share that with another */
    bool was_compared;     /* with the loop's other pools */
    uint64_t likely_queue; /* by its stack; or 0 */
    size_t likely_among;   /* so many queues */
    uint64_t group;        /* in this look: `queue`, or else the likeliest one */
};

/* What is remembered of a thread. */
struct worker {
    struct thread *thread;  /* in this look */
    struct wait_site *site; /* in this look; NULL if it runs, or has slipped away */
    uint64_t site_id;       /* where it last waited */
    uint64_t hook_frame;    /* of its thread then */
    struct placement placement;
    struct membership member;
    enum wait_outlook outlook; /* of its loop of waits, which may have several sites */

    uint64_t progress;
    bool has_got_on; /* since the last look */
    bool has_moved;  /* the same, or it is new */
    int64_t moved_ms;
};

struct workers {
    struct loops loops;
    struct id_table by_tid;
    /* For this look: every thread that no other source has claimed. */
    struct worker **all;
    size_t count;
};

void workers_deinit(struct workers *workers);

/* Finds where each thread waits, and searches the stacks that are new. */
void workers_update(struct workers *workers, struct dry_run *dry);

/* Searches the worker's stack again if that is due, as a loop may show only once it has tasks. */
struct queue_sample workers_search(struct workers *workers, struct dry_run *dry,
                                   struct worker *worker);

/* Places every thread by what is known by now. */
void workers_place(struct workers *workers, struct dry_run *dry);

enum activity worker_activity(const struct worker *worker);

/* NULL if this look can have another. If the next look may, the snapshot is told so. */
const char *why_no_dry_run(struct dry_run *dry);

/* A running thread cannot be unwound, but the outer part of its stack keeps still. This shows that
 * to `visit` page by page, outermost first, until it returns true. False if there is no stack. */
typedef bool stack_visitor(void *context, const uint64_t *words, size_t count);
bool workers_scan_stack(struct dry_run *dry, const struct thread *thread, stack_visitor *visit,
                        void *context);
