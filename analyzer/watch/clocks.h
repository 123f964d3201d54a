/* Each pool over time: its stall clocks, and what led up to the stall. */
#pragma once

#include "model/finding.h"
#include "watch/pulses.h"

struct clocks {
    struct stall_clock *by_id;
    unsigned round;
    int64_t now_ms; /* watched time: it stands still while the watcher or the host does */
};

void clocks_deinit(struct clocks *clocks);

/* Sets `stalled_ms`, `starved_ms` and `steady_ms` of the snapshot's pools. */
void clocks_advance(struct clocks *clocks, struct snapshot *snapshot, const struct pulses *pulses,
                    int64_t elapsed_ms);

/* How long the pool has been stalled; -1 if it is not, or is gone. */
int64_t clocks_stalled_ms(const struct clocks *clocks, uint64_t pool_id);

/* Whether it has just made progress, and not for the first time. */
bool clocks_keeps_moving(const struct clocks *clocks, uint64_t pool_id);

/* Gives the finding the timeline of its cause. */
void clocks_add_timeline(const struct clocks *clocks, struct arena *arena, struct finding *finding);
