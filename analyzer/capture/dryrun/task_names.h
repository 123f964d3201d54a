/* What are the queued tasks? */
#pragma once

#include "capture/dryrun/dryrun.h"

/* The functions that they would run, most common first, in the snapshot's arena. `worker` is a
 * blocked one of their pool. */
struct origin *name_queued_tasks(struct dry_run *dry, struct thread *worker);
