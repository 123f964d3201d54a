/* A worker that waits for its own child process, which is computing, is not blocked: its work is
 * being done. How it waits does not matter, be it in waitpid, on a pipe or in a loop of sleeps. */
#pragma once

#include "base/id_table.h"
#include "capture/threads/look_context.h"

/* Makes such workers running ones. `childless` remembers whom there is no need to ask again. */
void children_credit_parents(struct id_table *childless, struct look_context *look);
