/* Which waits that are over were for the waiter's own pool, and ended only because it had a worker
 * to spare? The host latches candidates with their stacks (preload/record/nested_waits.h), and they
 * are judged here from those alone, since by then the host may be gone. */
#pragma once

#include "base/id_table.h"
#include "capture/threads/look_context.h"
#include "capture/threads/record_cache.h"

struct hazards {
    struct id_table reported; /* by the lines of the wait */
};

void hazards_deinit(struct hazards *hazards);

bool hazards_are_latched(const struct record_cache *records);

/* Adds each new hazard to the snapshot, and frees the latches. Runs after every source of pools. */
void hazards_judge(struct hazards *hazards, const struct record_cache *records,
                   struct look_context *look);
