/* A task may run what is queued before it waits, and then it waits only for a task that another
 * worker has begun. That leaves no trace in the wakes, so its code is read instead. */
#pragma once

#include "capture/hazards/candidate.h"

/* Whether, after its submit, the task calls code of the pool's that could run a task. This takes
 * debug information, and is false without it. */
bool waiter_may_help(const struct hazard_candidate *candidate);
