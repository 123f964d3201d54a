/* Is anything wrong with this process, and whose fault is it?
 *
 * graph.c marks whatever can still go on. diagnosis.c judges each pool and resource by that and by
 * its timing, and clients.c judges the process by those who wait for it. verdict.c tells causes
 * from victims, and parties.c sums up their threads for a report.
 *
 * All of it is pure: no I/O, no clock, no state. Results live in the snapshot's arena. */
#pragma once

#include "judge/finding.h"

struct criteria {
    int64_t stall_ms;
    bool suspects; /* are wanted too. This changes no other finding */
};

/* Strongest first. */
struct finding *verdict_findings(struct snapshot *snapshot, struct criteria criteria);

struct overview *verdict_overview(struct snapshot *snapshot);
