/* Starts `poolwatch watch` so that the host sees no child and no SIGCHLD. */
#pragma once

#include "watcher/tree.h"

/* The side process takes over `listener`. Returns its pid, or -errno. */
long launch_side_process(int listener, const struct rendezvous *rendezvous);

/* Whether this process has started the side process of a service, which should not outlast it. */
bool launch_owns_watcher(void);
/* Waits a moment for that side process to be gone. */
void launch_await_end(void);
