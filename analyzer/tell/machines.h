/* One incident may leave a finding on each of several machines. */
#pragma once

#include "tell/saved.h"

/* Where the waits of one finding leave its machine for the process of another, the other takes over
 * its chain, and its own line is removed. What remains is the finding at the cause. */
void join_machines(struct arena *arena, struct saved_line **lines);
