/* Who is waiting for this process to answer? The kernel knows, whatever the language: it keeps each
 * connection's unread bytes, and when data last went each way. */
#pragma once

#include "capture/target/target.h"

/* Sets snapshot->clients: one entry for each TCP port and Unix socket that the process listens on
 * or holds a connection from, also if nobody waits there. A core file has none. A new listener may
 * be missed for a second, and counts of thousands may be two seconds old. Call it once in each
 * look.
 *
 * Where the kernel keeps no times, both are -1. That is so for Unix sockets, and in a network
 * namespace that we may not enter. */
void target_read_clients(struct target *target, struct snapshot *snapshot);

/* A listener of the process, or a connection that a client made to it. */
struct served_socket {
    int fd;
    struct waiting_clients *clients;
    bool is_listener, is_unanswered;
    /* The kernel cannot tell whether the client awaits an answer. Unless it has no times at all,
     * the connection is counted in `clients->unsure`. */
    bool is_unsure;
    int64_t heard_ms; /* since the client last spoke, or -1 */
};

/* As target_read_clients() found them in this look, by ascending descriptor. */
const struct served_socket *target_served_sockets(struct target *target, size_t *count);
/* NULL if the descriptor is none of those. */
const struct served_socket *target_served_socket(struct target *target, int fd);

/* The descriptors of its epoll sets, as many as fit. Returns the count. */
size_t target_epoll_sets(struct target *target, int *fds, size_t capacity);

/* For all identities from now on. The name is not copied. */
void identity_name_machine(const char *name);
/* Sets snapshot->identity, but for its `arrivals`. */
void target_read_identity(struct target *target, struct snapshot *snapshot);
