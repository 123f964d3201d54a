/* What is wrong with one pool or resource, regardless of whose fault it is. */
#pragma once

#include "judge/finding.h"
#include "judge/graph.h"
#include "judge/verdict.h"

/* A proof takes no stall time, only a second look that shows the same waits. */
enum { PROOF_QUIET_MS = 30 };
/* The trend of a backlog is noisy, and may take more than one stall time to show. */
enum { TREND_STALLS = 2 };

struct graphs {
    struct graph proven, inferred;
};

struct diagnosis {
    struct graph *graph; /* that it rests on; NULL if all is well */
    enum finding_kind kind;
    enum cause cause;
    bool on_cycle;
    const char *inferred_from;
};

void graphs_solve(struct graphs *graphs, struct snapshot *snapshot, struct criteria criteria);

/* `queue` is an index into either graph's `queues`. */
struct diagnosis diagnose(struct graphs *graphs, size_t queue, struct criteria criteria);

/* Whether it grew only as its stall began, and is about to show whether that is over. */
bool is_settling(const struct pool *pool, int64_t stall_ms);

/* Whether work waits behind mostly blocked workers. This is a weaker test than that for a
 * saturation, so that an episode near the limit does not come and go. */
bool is_strained(const struct timing *timing, int64_t stall_ms);
