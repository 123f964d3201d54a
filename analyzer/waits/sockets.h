/* Waits on descriptors: what they are, and the pool behind the process's own listening port. */
#pragma once

#include "threads/look_context.h"

/* Sets `detail` and, where the descriptor leads to a pool, `need`. Waits that have them keep them.
 */
void sockets_follow(struct look_context *look);
