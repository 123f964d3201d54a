/* What each blocked .NET thread waits for. */
#pragma once

#include "capture/runtimes/dotnet/process.h"

/* The resource that a SemaphoreSlim is, with the threads that hold one of the fields in `known_as`.
 */
struct resource *dotnet_semaphore(struct dotnet_process *process, uint64_t address,
                                  const struct permits *known_as);

/* As `read_waits` of a runtime_reader. */
void dotnet_read_waits(struct dotnet_process *process);
