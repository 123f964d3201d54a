/* Letting a blocked thread go on from its wait, to see whether it gets out. */
#pragma once

#include "capture/dryrun/queue.h"

/* What a wait with a timeout comes to if nobody else does anything. */
enum wait_outlook {
    OUTLOOK_UNKNOWN,
    OUTLOOK_ENDS_SOON, /* within the stall time */
    OUTLOOK_STEPS,     /* after so many sleeps, whatever the time: a long task that paces itself */
    OUTLOOK_ENDS,      /* within ENDLESS_TIMEOUT_S */
    OUTLOOK_RETRIES,   /* for longer than that, so it is as good as a wait with no timeout */
    OUTLOOK_STAYS,     /* it expires once, to tidy up, and goes on with no timeout */
};

enum wait_outlook wait_outlook(struct dry_run *dry, struct guest *guest);

/* The run that resumes a thread. A worker's ends when its task returns. */
bool resume_request(struct dry_run *dry, struct guest *guest, struct run_request *request);

/* Whether such a run got out of the wait. A thread that nothing woke must have done so cleanly. */
bool has_left_wait(const struct guest *guest, const struct run_request *request,
                   const struct run_result *result, bool was_woken);
