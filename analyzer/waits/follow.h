/* What is a blocked thread waiting for? Each file here answers for one kind of wait, by giving the
 * thread a `need`. This one follows the waits that the kernel and glibc can explain. */
#pragma once

#include "threads/look_context.h"

/* Runs after every source. Gives a `need` to each waiting thread that has none and whose wait leads
 * somewhere: a lock's owner, a joined thread, the pool behind the process's own listening port. */
void native_follow_waits(struct look_context *look);
