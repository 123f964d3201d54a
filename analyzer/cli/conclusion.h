/* The end of a run: the files that sum it up, the closing text, and the exit status. */
#pragma once

#include "cli/reporter.h"

/* `summary` is as far as the caller knows it: the command, its status, and a timeout. `pid` is the
 * process that it is all about. Returns poolwatch's own status, which is 0 whatever CMD's is if
 * there is nothing to fail the run for. */
int conclude(struct reporter *reporter, pid_t pid);
