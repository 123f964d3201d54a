/* A pool's last few seconds: how fast work arrives and is done, and how long it waits.
 *
 * As in CoDel (RFC 8289), it is delay that lasts, not length, that tells a bad queue from a burst.
 * The delay is measured where the kernel has the times, and is else the backlog divided by the
 * throughput. */
#pragma once

#include "judge/scene.h"

/* What one look shows of a pool or a resource. */
struct load_reading {
    int workers, blocked;
    int64_t backlog;
    int64_t outstanding; /* the backlog and the work in hand */
    uint64_t served;     /* since the last look */
    bool counted; /* `served` is tasks. Otherwise it is wakeups, which are at least as many */
    bool capped;  /* the backlog may be any amount longer, or out of date */
    int64_t waiting_clients;
    int64_t longest_wait_ms; /* of the backlog, where that is measured; else -1 */
};

/* Counts are totals so far, so that samples may be left out. */
struct load_sample {
    int64_t at_ms;
    struct load_reading reading;
    uint64_t served;
    int64_t worker_ms, blocked_ms;
    unsigned rises, client_rises; /* looks that found more outstanding, or more waiting clients */
};

enum { LOAD_SAMPLES = 64 };

struct load_window {
    struct load_sample ring[LOAD_SAMPLES], latest;
    size_t count;
};

void load_add(struct load_window *window, const struct load_reading *reading, int64_t now_ms,
              int64_t stall_ms);

/* Sets `load`, `backlog_persists` and `backlog_drains`, given `behind_ms`. */
void load_assess(const struct load_window *window, struct timing *timing, int64_t stall_ms);

/* Gives the finding the samples as its timeline. */
void load_add_timeline(const struct load_window *window, struct arena *arena,
                       struct finding *finding);
