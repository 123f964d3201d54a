/* Waits for a pool's queued tasks, as dry runs prove them. An answer is kept for as long as the
 * threads in it stay where they are. */
#pragma once

#include "capture/dryrun/dryrun.h"

struct queued_waits {
    struct id_table by_tid, by_pool;
    bool is_pending; /* a pool has just stalled, and the next look can try for a proof */
};

void queued_waits_deinit(struct queued_waits *waits);

/* Gives a `need` to each thread that has none and that running a queue would release. */
void queued_waits_follow(struct queued_waits *waits, struct dry_run *dry);
