/* The instructions by which a loop runs its tasks. */
#pragma once

#include "capture/dryrun/dryrun.h"

/* The first call is the one that a worker was seen in. The rest are in the same function and look
 * just like it, since compilers and programmers both repeat a loop's body. */
struct dispatch {
    struct call_instruction calls[MOST_DISPATCH_CALLS];
};

/* NULL if no call ends at `return_address`. It is remembered, with any change made to it. */
struct dispatch *dispatch_at(struct dry_run *dry, uint64_t return_address);

void request_set_dispatch(struct run_request *request, const struct dispatch *dispatch,
                          enum dispatch_mode mode, uint32_t most_takes);
