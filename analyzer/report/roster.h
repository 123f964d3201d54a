/* The pools of one process, remembered from one overview to the next, for the live forms. */
#pragma once

#include "model/finding.h"

#include <uthash.h>

enum { NO_EPISODE = -1 };

struct pool_counts {
    int workers, max_workers, running, blocked, idle;
    int64_t queued, stalled_ms, longest_block_ms;
    uint64_t tasks_started;
};

struct roster_pool {
    uint64_t id;
    char *name; /* printable */
    struct pool_counts now;
    int episode; /* the kind of the finding that it has not recovered from, or NO_EPISODE */
    double blocked_share, tasks_per_s; /* lately; the rate is negative while unknown */
    bool seen, present;                /* in any overview; in the one being noted */
    UT_hash_handle hh;
};

/* Starts out zeroed. */
struct roster {
    struct roster_pool *pools; /* uthash, in order of appearance */
};

void roster_deinit(struct roster *roster);

/* `elapsed_ms` is the time since the last one, or 0 if rates are of no interest. */
void roster_note_overview(struct roster *roster, const struct overview *overview,
                          int64_t elapsed_ms);
void roster_note_finding(struct roster *roster, const struct finding *finding);
void roster_note_recovery(struct roster *roster, const struct recovery *recovery);
