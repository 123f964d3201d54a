/* Who is waiting for this process to answer? The kernel knows, whatever the language: it keeps each
 * connection's unread bytes, and when data last went each way. */
#pragma once

#include "capture/target/target.h"

/* Sets snapshot->clients: one entry for each TCP port and Unix socket that the process listens on,
 * also if nobody waits there. A core file has none. A new listener may be missed for a second,
 * and for longer among thousands of descriptors. Counts of thousands may be up to a second old.
 *
 * The counts are of the whole port, whichever process accepted a connection. Listeners that share
 * a port by SO_REUSEPORT count as one, and have the same `inode` in every process.
 *
 * Where the kernel keeps no times, `unanswered` is 0 and both times are -1. That is so for Unix
 * sockets, and in a network namespace that we may not enter. */
void target_read_clients(struct target *target, struct snapshot *snapshot);
