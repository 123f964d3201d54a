/* The latest state of each pool and resource of one process, for the live forms. */
#pragma once

#include "judge/finding.h"

#include <uthash.h>

struct pool_counts {
    int workers, max_workers, running, blocked, idle;
    int64_t queued, stalled_ms, longest_block_ms;
    uint64_t tasks_started;
    struct load load;
};

struct pool_state {
    uint64_t id;
    char *name; /* printable */
    struct pool_counts now;
    bool stuck; /* from a finding of `kind` until the end of its `episode` */
    enum finding_kind kind;
    uint64_t episode;
    bool present; /* in the overview being noted */
    UT_hash_handle hh;
};

/* Starts out zeroed. */
struct pool_states {
    struct pool_state *pools; /* uthash, in order of appearance */
};

void pool_states_deinit(struct pool_states *states);

void pool_states_note_overview(struct pool_states *states, const struct overview *overview);
void pool_states_note_finding(struct pool_states *states, const struct finding *finding);
void pool_states_note_recovery(struct pool_states *states, const struct recovery *recovery);
