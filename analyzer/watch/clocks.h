/* Each pool and resource over time: for how long it has stood still, or been behind. This is the
 * one stall clock. It reads nothing but snapshots, so recorded ones can be played through it. */
#pragma once

#include "base/id_table.h"
#include "judge/finding.h"

/* All zeroes, but for `stall_ms`, to begin with. */
struct clocks {
    int64_t stall_ms;
    int64_t now_ms; /* watched time: it stands still while the watcher or the host does */
    struct id_table queues, threads;
    struct stopwatch {
        bool on;
        int64_t ms, gap_ms;
    } unserved;
};

void clocks_deinit(struct clocks *clocks);

/* Sets the `timing` of the snapshot's pools and resources, and its `unserved_ms`. */
void clocks_advance(struct clocks *clocks, struct snapshot *snapshot, int64_t elapsed_ms);

/* Of a pool or resource, as of the last look that showed it. NULL if it is gone. */
const struct timing *clocks_timing(const struct clocks *clocks, uint64_t id);

/* Whether it has just made progress, and not for the first time. */
bool clocks_keeps_moving(const struct clocks *clocks, uint64_t id);

/* Gives the finding the timeline of its cause. */
void clocks_add_timeline(const struct clocks *clocks, struct arena *arena, struct finding *finding);
