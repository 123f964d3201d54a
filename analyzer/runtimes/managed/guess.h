/* Pools by thread names and stacks alone, for a runtime whose heap cannot be read. */
#pragma once

#include "runtimes/managed/inquiry.h"

/* "pool-1-thread-4" gives "pool-1", and "render-12" gives "render". */
const char *guess_pool_name(struct arena *arena, const char *thread_name);

/* Whether some threads of one name have all been waiting, with no timeout, and were not heard so.
 */
bool guess_has_suspects(const struct inquiry *inquiry, struct look_context *look);

/* Adds the pools that the last answer showed. Their queues are unknown. */
void guess_pools(const struct inquiry *inquiry, struct snapshot *snapshot);
