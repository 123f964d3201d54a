/* To whoever started it, this process is CMD. So should the analyzer crash, it goes on passing
 * signals and the exit status along, rather than take a service down with it. */
#pragma once

#include "cli/child.h"

/* With `must_watch`, the exit status after a crash is 125 whatever CMD's is. */
void crash_handler_install(struct child *child, bool must_watch);
