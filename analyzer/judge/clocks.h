/* Each waiter, queue and service over time: for how long it has stood still, or been behind. This
 * is all that the judge remembers from one round to the next. */
#pragma once

#include "judge/scene.h"

/* All zeroes to begin with. */
struct clocks {
    struct id_table hosts; /* by pid */
};

void clocks_deinit(struct clocks *clocks);
/* Of a process that is no longer watched. */
void clocks_forget(struct clocks *clocks, pid_t pid);

/* Sets the times of the scene's waiters, queues and services. */
void clocks_advance(struct clocks *clocks, struct scene *scene);

/* Gives the finding the timeline of its cause, which is this queue. */
void clocks_add_timeline(const struct clocks *clocks, struct arena *arena,
                         const struct queue *queue, struct finding *finding);
