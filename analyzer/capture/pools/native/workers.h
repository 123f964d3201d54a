/* Which native threads work in which loop, and which of those share a queue. */
#pragma once

#include "capture/pools/native/loops.h"

/* What is remembered of a thread. */
struct worker {
    struct thread *thread;  /* in this look */
    struct wait_site *site; /* in this look; NULL if it runs, or has slipped away */
    uint64_t site_id;       /* where it last waited */
    uint64_t hook_frame;    /* of its thread then */
    struct placement placement;

    /* Which of the loop's pools it is in; 0 until something has shown that. */
    uint64_t queue;
    bool was_tested;      /* by a dry run, for sharing that queue */
    uint64_t idle_object; /* on which it waits for work, or would */
    uint64_t group;       /* `queue`, or the likeliest one */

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

/* Workers of one loop that seem to share a queue, by ascending tid. */
struct group {
    struct task_loop *loop;
    uint64_t id;
    struct worker **members;
    size_t count;
};

void workers_deinit(struct workers *workers);

/* Finds where each thread waits, and searches the stacks that are new. */
void workers_update(struct workers *workers, struct dry_run *dry);

/* Searches the worker's stack again if that is due, as a loop may show only once it has tasks. */
struct queue_sample workers_search(struct workers *workers, struct dry_run *dry,
                                   struct worker *worker);

/* Places every thread by what is known by now. The result is in the snapshot's arena. */
struct group *workers_group(struct workers *workers, struct dry_run *dry, size_t *count);

enum activity worker_activity(const struct worker *worker);
