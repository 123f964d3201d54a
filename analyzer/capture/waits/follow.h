/* What is a blocked thread waiting for? Each file here answers for one kind of wait, by giving the
 * thread a `need`: an edge of the graph that the verdict solves. This one has the waits that the
 * kernel and glibc can explain. */
#pragma once

#include "capture/threads/look_context.h"

/* To the owner of a glibc lock, and to a thread that is joined. */
void follow_glibc_waits(struct look_context *look);

/* Runs last. Of the waits that are left, another process or a signal handler may end some. */
void follow_outside_waits(struct look_context *look);

/* Says in a caveat if the kernel does not tell what any thread waits in. */
void note_hidden_waits(struct look_context *look);
