/* Starts `poolwatch watch` so that the host sees no child and no SIGCHLD. */
#pragma once

#include "watcher/tree.h"

/* The side process takes over `listener`. Returns its pid, or -errno. */
long launch_side_process(int listener, const struct rendezvous *rendezvous);
