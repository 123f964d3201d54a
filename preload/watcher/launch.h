/* Starts `poolwatch watch` so that the host sees no child and no SIGCHLD. */
#pragma once

#include "watcher/tree.h"

/* The side process takes over `listener`. Returns its pid, or -errno. */
long launch_side_process(int listener, const struct rendezvous *rendezvous);

/* Whether the side process hangs below this process, and would fall to systemd at its exit. */
bool launch_owns_watcher(void);
/* Waits a moment for that side process to be gone. */
void launch_await_end(void);
