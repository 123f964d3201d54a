/* What would this thread do next?
 *
 * A pool's own loop knows its queue, whatever that is made of. So instead of recognising queues, we
 * copy the process's memory into a sandbox, let a thread go on there, and watch. The host is only
 * read. Three experiments are built on that:
 *
 *   queue.h     Pretend that a worker's task has returned. Each task that its loop then takes was
 *               waiting in the queue.
 *   release.h   Run those tasks. A blocked thread that can then leave its wait was waiting for
 *               them.
 *   holders.h   Push a thread past its wait. Whoever it then releases was waiting for what it
 *               holds.
 *
 * The call by which a loop runs its tasks is its *dispatch*, and the copy of a thread is a *guest*.
 */
#pragma once

#include "base/id_table.h"
#include "capture/dryrun/sandbox.h"
#include "capture/threads/thread_table.h"

struct dry_run {
    struct thread_table *threads;
    struct id_table dispatches; /* decoded, by return address */
    struct sandbox sandbox;
    struct sandbox replays; /* see guest.c; kept apart, as they come in the middle of experiments */

    /* Between dry_run_begin() and dry_run_end(). */
    struct look_context *look;
    struct guest **guests; /* parallel to the snapshot's threads */
    bool lacked_registers; /* of a thread that an experiment wanted to resume */
};

void dry_run_deinit(struct dry_run *dry);

/* Costs nothing unless an experiment follows. */
void dry_run_begin(struct dry_run *dry, struct look_context *look);
/* Ends the sandbox, and says in the snapshot what kept it from answering. */
void dry_run_end(struct dry_run *dry);

/* Whether this look can afford another experiment. What it cannot is left to the next. */
bool dry_run_has_budget(const struct dry_run *dry);
/* Whether some run of this look was. What was concluded since then must not be remembered. */
bool dry_run_was_cut_short(const struct dry_run *dry);
bool dry_run_is_forbidden(const struct dry_run *dry);
