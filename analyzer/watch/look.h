/* One pass of the pipeline: threads, pools, clocks, verdict, report. */
#pragma once

#include "watch/process_state.h"

struct look_request {
    int64_t elapsed_ms; /* watched time since the last look */
    bool thorough;      /* the budget: somebody is waiting for the answer */
    bool suspects;      /* the reporting policy: pass those on too */
    bool for_report;    /* every stack is needed, as in a snapshot */
};

enum news look_at(struct process *process, struct look_request request);

/* Lets the sources see the process as it is now, and sets `has_sources`. */
void look_for_sources(struct process *process);

/* Passes on a caveat, unless it has been before. */
void tell_caveat(struct process *process, const char *text, bool blind);
