/* Which task each thread waits for, and which object it waits on, from the stacks and the heap. */
#pragma once

#include "capture/runtimes/dotnet/process.h"

/* Sets `traced` of every thread whose wait is wanted. It takes thousands of reads. */
void tasks_trace_waits(struct dotnet_process *process);
