/* The queue of a pool that is known only by its threads, where the kernel or glibc holds it. */
#pragma once

#include "pools/native/roster.h"

/* Notes where idle workers wait, and sets `queued` if that or an accept queue can be read. */
void queues_read(struct look_context *look, struct ledger *ledger, struct pool *pool);
