/* Processes that take turns at one listening socket, as in a pre-fork server, are one pool. Its
 * workers are the processes, and its queue is the clients that nobody has accepted. It goes through
 * the same clocks, verdict and episodes as a pool of threads. A server of one thread is such a pool
 * too, of one worker. */
#pragma once

#include "watch/process_state.h"

/* All zeroes to begin with. */
struct process_pools {
    struct id_table by_listener;
    uint64_t notes; /* of all acceptors, when they were last judged */
    int64_t judged_ms;
    uint64_t seen; /* pools so far */
};

void process_pools_deinit(struct process_pools *pools);

/* Judges what the latest looks at `processes` have left, if any is new. Call it after tending them,
 * and after one has been dropped. `asked` is as for process_look_now(). */
void process_pools_tend(struct process_pools *pools, struct process *processes, bool asked);
