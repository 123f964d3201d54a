/* Threads that take work from a collection of the program's, as those of a TaskScheduler or a
 * SynchronizationContext do. */
#pragma once

#include "capture/runtimes/dotnet/frames.h"
#include "capture/runtimes/dotnet/process.h"

/* Looks for the loop in the IL of a stack's outermost methods. */
void dotnet_find_loop(struct arena *arena, const struct sampled_stack *stack,
                      struct dotnet_loop *loop);

/* The collection that the thread's loop takes from, or null. */
struct object dotnet_find_collection(struct clr *clr, struct dotnet_thread *thread);
