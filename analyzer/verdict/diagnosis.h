/* What is wrong with one pool, regardless of whose fault it is. */
#pragma once

#include "model/finding.h"
#include "verdict/graph.h"
#include "verdict/verdict.h"

struct graphs {
    struct graph proven, inferred;
};

struct diagnosis {
    struct graph *graph; /* that it rests on; NULL if the pool is well */
    enum finding_kind kind;
    enum cause cause;
    bool on_cycle;
    const char *inferred_from;
};

void graphs_solve(struct graphs *graphs, struct snapshot *snapshot, struct criteria criteria);

struct diagnosis diagnose(struct graphs *graphs, const struct pool *pool, struct criteria criteria);
