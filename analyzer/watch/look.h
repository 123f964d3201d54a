/* One pass of the pipeline: threads, pools, clocks, verdict, report. */
#pragma once

#include "watch/subject.h"

/* `elapsed_ms` is the watched time since the last look. */
void look_at(struct process *process, bool asked, int64_t elapsed_ms);

/* Lets the sources see the process as it is now, and sets `has_sources`. */
void look_for_sources(struct process *process);

/* Passes on a caveat, unless it has been before. */
void tell_caveat(struct process *process, const char *text, bool blind);
