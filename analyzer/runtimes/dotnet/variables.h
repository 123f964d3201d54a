/* A task that sleeps between its steps has other variables at each sleep, and one that polls has
 * the same. */
#pragma once

#include "runtimes/dotnet/process.h"

/* For a worker's `attempt`: a new number whenever it has come back to a sleep with other variables.
 * Always 0 before .NET 10, which does not tell where a thread's frames are. */
uint64_t variables_attempt(struct clr *clr, struct dotnet_thread *thread);
