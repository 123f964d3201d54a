/* How deep a look goes. Finding the pools is cheap. Describing waits takes unwinding and symbols,
 * and the stacks of a runtime may pause it, so each is done only when it could change the verdict,
 * and less often each time that it has not. */
#pragma once

#include "capture/threads/look_context.h"
#include "watch/episodes.h"

/* All zeroes to begin with. */
struct depth {
    bool wants_report;   /* the next look is to be `for_report` */
    bool expects_proof;  /* the next look is to follow soon */
    bool expected_proof; /* the last look too saw waits that might close a cycle */
    int64_t report_patience_ms, report_due_ms;
};

enum depth_choice {
    DEPTH_POOLS,
    DEPTH_WAITS,
    DEPTH_STACKS, /* the waits now, and then a look that is `for_report` */
};

/* Of a snapshot that has been through the clocks. */
enum depth_choice depth_choose(struct depth *depth, const struct look_context *look,
                               int64_t elapsed_ms);

bool depth_allows_report(const struct depth *depth, int64_t now_ms);
/* Takes in what came of the last look. */
void depth_note_news(struct depth *depth, enum news news, int64_t now_ms);
