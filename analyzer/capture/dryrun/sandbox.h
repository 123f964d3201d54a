/* The analyzer's end of a sandbox: it orders runs, and hands over the copies that they ask for. */
#pragma once

#include "capture/dryrun/copier.h"
#include "capture/dryrun/launch.h"

/* Each piece of memory is copied once, so a sandbox serves one look. All zeroes but for the
 * budget and the copier's first two members is one that has not been needed yet. */
struct sandbox {
    struct copier copier;
    struct sandbox_process process;
    struct sandbox_report *report;
    int64_t monotonic_ns, realtime_ns; /* when it started, which is when each run does */
    int64_t budget_us, spent_us;       /* of CPU time: its own, and ours on its behalf */
    int64_t its_us, own_us;            /* the two clocks, when they were last read */
    /* Somebody waits for the answer. At the lowest priority, a busy machine would take seventy
     * times as long to give it. */
    bool is_awaited;
    bool was_cut_short;   /* a run was, for want of time, memory or a process */
    struct error refusal; /* why the system forbids it; or empty */
};

/* Ends the process. `refusal` stays. */
void sandbox_close(struct sandbox *sandbox);

/* Gives up the copy, so that the next run gets the host's memory as it is then. What has been spent
 * stays spent. */
void sandbox_renew(struct sandbox *sandbox);

/* Undoes all that runs have changed. */
void sandbox_reset(struct sandbox *sandbox);

/* The result lasts until the next run. If the sandbox fails or the budget is spent, the run has
 * crashed and is cut short. */
const struct run_result *sandbox_run(struct sandbox *sandbox, const struct run_request *request);

/* The copy's memory, as runs have left it; from 1 to PIECE_BYTES at once. */
bool sandbox_write(struct sandbox *sandbox, uint64_t address, const void *bytes, size_t size);
bool sandbox_read(struct sandbox *sandbox, uint64_t address, void *bytes, size_t size);
