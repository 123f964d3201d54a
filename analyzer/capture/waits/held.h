/* Waits for a lock that records no owner, or for one of a pool of connections or permits. A dry run
 * finds the holders, and the answer is kept for as long as they stay where they are. */
#pragma once

#include "capture/dryrun/dryrun.h"

struct retry {
    int64_t due_ms, pause_ms;
};

struct held_waits {
    struct id_table sites;   /* whether a wait there may be to acquire something */
    struct id_table objects; /* the holders of each */
    uint64_t tried;          /* a hash of the waits that were tried last */
    bool is_complete;        /* else they are tried again */
    struct retry retry;
};

void held_waits_deinit(struct held_waits *waits);

/* Gives a `need` or a `resource` to each thread that has neither, and waits for what others hold.
 */
void held_waits_follow(struct held_waits *waits, struct dry_run *dry);
