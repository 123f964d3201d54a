/* Letting a blocked thread go on from its wait, to see whether it gets out. */
#pragma once

#include "capture/dryrun/queue.h"

/* Enough to get out of a retry loop, and through a few sleeps to the end of the task. */
enum { FEW_EXPIRIES = 8 };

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

/* The same, but as if libc's wait had returned, which it may do for no reason if it is a condition
 * variable's or a futex's. This needs nothing of what libc had noted inside that call. */
struct run_request resume_request_past_libc(struct dry_run *dry, struct guest *guest);

/* What became of the wait in such a run. */
enum departure {
    DEPARTURE_UNKNOWN, /* the sandbox failed, or the thread wants a lock that is held in the copy */
    DEPARTURE_STAYS,
    DEPARTURE_STRAYS, /* it crashed or went on computing, inside its wait or after it */
    DEPARTURE_LEAVES,
};

enum departure departure_of(const struct guest *guest, const struct run_request *request,
                            const struct run_result *result);
