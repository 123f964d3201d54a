/* The processes on both sides of a listener: those that serve it, and those that call it. */
#pragma once

#include "capture/target/live/sockets.h"

/* Beyond so many, further connections of one process tell nothing new. */
enum { MOST_CONNECTIONS = 512 };

/* Sets the `servers` and `callers` of snapshot->clients, and the `arrivals` of its identity. */
void callers_find(const struct socket_view *view, struct target *target, struct snapshot *snapshot);
