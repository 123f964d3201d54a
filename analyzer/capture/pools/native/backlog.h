/* Keeps the count of a pool's queue fresh. A count that has failed is unknown, and is tried again.
 * One that has found tasks holds for as long as the workers stay put. */
#pragma once

#include "capture/pools/native/members.h"

struct backlog {
    int64_t queued;    /* or QUEUE_UNKNOWN */
    const char *doubt; /* why it is unknown, if it was asked for */
    bool more;         /* counting stopped there */
    bool is_batched;   /* the tasks have left the queue, and wait for the worker that took them */
    bool has_had_work; /* at the last count that succeeded */
    bool is_stale;     /* a worker has got on since it was counted */
    uint64_t first_task;
    uint64_t idle_object; /* on which the counted worker would wait for more */
    int64_t counted_workers;
    /* Grows when a worker gets on, or the queue shows that a task has been taken. */
    uint64_t progress;

    bool was_counted, is_unfinished;
    bool was_updated; /* in this look */
    size_t next_worker;
    int64_t counted_ms, moved_ms;
    int64_t since_ms; /* that work has waited at every count */
    int64_t known_ms; /* when the count last had no doubt */
};

/* `backlogs` holds one for each group, by its id. */
void backlogs_begin_look(struct id_table *backlogs);

/* True if the count has changed who is in which pool. It does nothing twice in one look. */
bool backlog_update(struct id_table *backlogs, struct workers *workers, struct dry_run *dry,
                    const struct group *group);
