/* Much else is used like a pool's queue: a pool of connections, a limit on concurrency, a flag that
 * wakes a background thread. A queue has to earn its findings. */
#pragma once

#include "pools/inferred/queue.h"
#include "pools/source.h"

/* Whether its traffic and names rule it out, whatever its workers' stacks may show. */
bool queue_is_ruled_out(const struct queue *queue, struct look_context *look);

/* `stack` is that of a worker within a task, or NULL. */
bool queue_is_credible(const struct queue *queue, struct look_context *look,
                       const struct stack *stack);
