/* What each blocked .NET thread waits for. */
#pragma once

#include "capture/runtimes/dotnet/process.h"

/* As `read_waits` of a runtime_reader. */
void dotnet_read_waits(struct dotnet_process *process);
