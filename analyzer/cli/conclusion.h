/* The end of a run: the files that sum it up, the closing text, and the exit status. */
#pragma once

#include "cli/reporter.h"

/* `summary` is as far as the caller knows it: the command, its status, and any outcome other than
 * "passed". `pid` is the process that it is all about. */
int conclude(struct reporter *reporter, pid_t pid);
