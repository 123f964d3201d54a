/* A source of evidence about pools: a runtime, a pool library, or the record. */
#pragma once

#include "capture/threads/look_context.h"

struct pool_source {
    /* Its state for this process, or NULL if the process has no such pools. Tried again whenever
     * the mapped files change, so it must be quick to say no. */
    void *(*open)(struct look_context *look);
    /* Adds pools, and gives blocked workers their `wait` and `need`. It leaves alone threads that
     * an earlier source has put in a pool. A pool's stall clock runs only while look after look
     * shows it with the same id and progress, so a source that saves itself the cost of asking
     * again repeats its last answer. What it cannot see, it says in a caveat. */
    void (*look)(void *state, struct look_context *look);
    void (*close)(void *state); /* may be NULL */
    /* Forgets what it has read of the runtime, but not which pool is which. If NULL, the source is
     * closed and opened instead. */
    void (*relearn)(void *state, struct look_context *look);
};
