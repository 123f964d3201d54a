/* Waits on descriptors: what they are, and where they lead. */
#pragma once

#include "capture/threads/look_context.h"

/* Sets `detail`, and the `fd` of a poll that is about a call to the process itself. Unless `all`
 * are wanted, only for workers that stand still while work waits for them. */
void describe_io_waits(struct look_context *look, bool all);

/* Sets `wait.hears_clients` of threads and coroutines, and by that settles some of the clients that
 * the kernel is unsure of. Call it once in a look, after target_read_clients(). */
void links_note_listeners(struct look_context *look);

/* Sets snapshot->links, the `wait.link` and `wait.detail` of threads and of coroutines that have a
 * `wait.fd`, and the `servers` and `callers` of each listener. It is for a look that goes deep,
 * after the sources and links_note_listeners(). */
void links_read(struct look_context *look);
