/* To whoever started it, this process is CMD. So should the analyzer crash or run out of memory, it
 * goes on passing signals and the exit status along, rather than take CMD down with it. */
#pragma once

#include "cli/child.h"
#include "cli/options.h"

/* After a crash the status is CMD's, unless `check` owed a report or more than the news of a hang:
 * then it is 125. */
void crash_handler_install(struct child *child, const struct options *options);
void crash_handler_remove(void);
