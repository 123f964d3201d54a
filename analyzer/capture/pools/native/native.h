/* Who are the workers of a native pool that nobody has described, and what is queued?
 *
 * No library is known here. A dry run from each new stack shows whether it is under the dispatch of
 * a task loop (loops.h). Threads of one loop that share a queue are a pool (members.h), whose queue
 * is counted while they are blocked (backlog.h). */
#pragma once

#include "capture/dryrun/dryrun.h"

struct native_pools;

struct native_pools *native_pools_create(void);
void native_pools_destroy(struct native_pools *native);

/* Of the threads that no other source has claimed. */
void native_pools_add(struct native_pools *native, struct dry_run *dry);

/* Once waits have been followed: pools of threads that only wait alike. They are idle if a search
 * has found no loop under them, and unknown if it has failed. */
void native_pools_add_lookalikes(struct native_pools *native, struct dry_run *dry);

/* Says what the tasks are that wait in a blocked pool. For a report. */
void native_pools_name_tasks(struct dry_run *dry);
