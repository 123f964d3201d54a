/* A task that sleeps between its steps has other variables at each sleep, and one that polls has
 * the same. */
#pragma once

#include "capture/runtimes/dotnet/process.h"

/* For a worker's `attempt`: a new number whenever it has come back to a sleep with other variables.
 */
uint64_t variables_attempt(struct clr *clr, struct dotnet_thread *thread);
