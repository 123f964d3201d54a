/* Do two workers take their tasks from the same queue? They do if they would idle on the same
 * object, or if the tasks that one takes are then missing for the other. */
#pragma once

#include "capture/dryrun/queue.h"

enum sharing {
    SHARING_UNKNOWN, /* the other's copy does not get to any queue */
    SHARING_LATER,   /* a lock was held, the run was cut short, or it takes a full count to tell */
    SHARING_NONE,
    SHARING_SAME_QUEUE,
};

/* `sample` is the worker's, from this look, and has tasks. */
enum sharing queue_test_sharing(struct dry_run *dry, struct thread *worker,
                                const struct queue_sample *sample, struct thread *other);
