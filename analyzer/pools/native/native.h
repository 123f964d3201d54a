/* What the kernel and native stacks tell about waits, with no help from a record or a runtime. */
#pragma once

#include "pools/source.h"

/* Sets an inspected thread's `wait` from its system call. Cheap: it unwinds nothing. */
void native_classify_wait(struct look_context *look, struct thread *thread);

/* Runs after every source. Gives a `need` to each waiting thread that has none and whose wait leads
 * somewhere: a lock's owner, a joined thread, the pool behind the process's own listening port. */
void native_follow_waits(struct look_context *look);

/* Looks last, and only when asked: makes pools of unclaimed threads that share their outer frames.
 * It opens for every process. */
extern const struct pool_source grouped_source;
