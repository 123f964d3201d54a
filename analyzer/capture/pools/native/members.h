/* Which workers of a loop are one pool? Those that take from one queue.
 *
 * Pools of one class share their loop's code, and may start their threads in any order. So a worker
 * is placed by the object on which it idles, or by a dry run that takes its pool's tasks. One that
 * allows neither, because it is running, is placed by what its stack refers to. */
#pragma once

#include "capture/pools/native/workers.h"

/* Workers of one loop that seem to share a queue, by ascending tid. */
struct group {
    struct task_loop *loop;
    uint64_t id;
    struct worker **members;
    size_t count;
    bool may_lack_worker; /* a running thread of its loop could not be placed in any pool */
};

/* By what is known by now. The result is in the snapshot's arena. */
struct group *members_group(struct workers *workers, struct dry_run *dry, size_t *count);

struct sorting {
    bool has_changed;   /* who is in which pool */
    bool is_unfinished; /* some blocked member must be tested again */
};

/* Sorts the blocked members of the worker's group into those who share its queue, and the rest.
 * `sample` is the worker's, from this look, and has tasks. */
struct sorting members_sort(struct workers *workers, struct dry_run *dry, struct worker *worker,
                            const struct queue_sample *sample);
