/* One look at each of some processes, which is all that the judge is given. Processes that share a
 * listener, or that wait for one another, are in one round. */
#pragma once

#include "facts/snapshot.h"

struct round {
    int64_t now_ms; /* watched time, which stands still while the watcher is stopped */
    int64_t unix_ms;
    int64_t stall_ms; /* how long work must stand still before it is a finding */
    bool is_asked;    /* somebody wants to know why these processes hang */
    /* It has every stack, and every process that its waits lead to and that may be read. */
    bool is_complete;
    const struct snapshot **snapshots;
    size_t count;
};
