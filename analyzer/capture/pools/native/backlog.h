/* Keeps the count of a pool's queue fresh, with as few dry runs as will do. */
#pragma once

#include "capture/pools/native/workers.h"

struct backlog {
    int64_t queued; /* or QUEUE_UNKNOWN */
    bool more;
    uint64_t first_task;
    uint64_t idle_object; /* on which the counted worker would wait for more */
    int64_t counted_workers;
    /* Grows when a worker gets on, or the queue shows that a task has been taken. */
    uint64_t progress;
    bool has_moved;   /* in this look */
    bool is_stale;    /* it has moved since it was counted */
    bool may_pace;    /* its workers sleep in a loop, which may or may not end by itself */
    int64_t since_ms; /* that work has waited at every count */

    bool was_counted;
    unsigned look; /* that last updated it */
    size_t next_worker;
    int64_t counted_ms, cost_ms, moved_ms;
    int64_t outlook_due_ms;
    bool wakes_are_progress;
};

struct backlogs {
    struct id_table by_pool;
    unsigned looks;
    int64_t recheck_due_ms; /* of any queue that was empty */
};

void backlogs_begin_look(struct backlogs *backlogs);

/* True if the count has changed who is in which pool. It does nothing twice in one look. */
bool backlog_update(struct backlogs *backlogs, struct workers *workers, struct dry_run *dry,
                    const struct group *group);
