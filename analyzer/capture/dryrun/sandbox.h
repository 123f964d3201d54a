/* The analyzer's end of a sandbox: it orders runs, and hands over the copies that they ask for. */
#pragma once

#include "capture/dryrun/copier.h"
#include "capture/dryrun/launch.h"

/* Each piece of memory is copied once, so a sandbox serves one look. All zeroes but for the
 * copier's first two members is one that has not been needed yet. */
struct sandbox {
    struct copier copier;
    struct sandbox_process process;
    struct sandbox_report *report;
    int64_t monotonic_ns, realtime_ns; /* when it started, which is when each run does */
    int64_t spent_us;                  /* of CPU time, roughly */
    struct error refusal;              /* why the system forbids it; or empty */
};

/* Ends the process. `refusal` stays. */
void sandbox_close(struct sandbox *sandbox);

/* Undoes all that runs have changed. */
void sandbox_reset(struct sandbox *sandbox);

/* The result lasts until the next run. If the sandbox fails, the run has crashed. */
const struct run_result *sandbox_run(struct sandbox *sandbox, const struct run_request *request);
