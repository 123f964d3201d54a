/* From pools to findings. Pure: no I/O, no clock, no state. Results live in the snapshot's arena.
 */
#pragma once

#include "model/finding.h"

struct criteria {
    int64_t stall_ms;
    bool asked; /* why the process hangs: adds suspects, and lock cycles outside pools */
};

/* Strongest first. */
struct finding *verdict_findings(struct snapshot *snapshot, struct criteria criteria);

struct overview *verdict_overview(struct snapshot *snapshot);
