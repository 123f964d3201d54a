/* What is at the other end of a process's sockets, pipes, locks and waits for children. To find a
 * process that is no relative, these walk all of /proc, so they are for deep looks only. */
#pragma once

#include "capture/target/target.h"

/* Each returns one of snapshot->links, which it adds if need be; or NULL if there is no such link.
 */

/* A connection, or a pipe or FIFO. */
struct link *target_link_descriptor(struct target *target, struct snapshot *snapshot, int fd);
/* The lock that others hold on an open file. */
struct link *target_link_lock(struct target *target, struct snapshot *snapshot, int fd);
/* A mutex in a mapped file, which a thread of another process holds. Not in a container. */
struct link *target_link_mutex(struct target *target, struct snapshot *snapshot,
                               const struct mapping *mapping, pid_t owner);
/* A FIFO that blocks an open(), as nobody has its other end. */
struct link *target_link_fifo(struct target *target, struct snapshot *snapshot, const char *path);
/* One child, by the id that the process knows it under; or for 0 all of them. */
struct link *target_link_children(struct target *target, struct snapshot *snapshot,
                                  pid_t inner_pid);

enum reach {
    REACH_OTHER,   /* a timer, a signal, or a pipe that is shared or leads to its parent */
    REACH_INWARD,  /* an eventfd, or a pipe or socket pair whose ends it alone holds */
    REACH_OUTWARD, /* a connection, or a pipe whose other end it does not hold */
};

/* Who can make the descriptor ready. This looks no further than the process's relatives. */
enum reach target_reach(struct target *target, int fd);

/* Adds the connections that owe the process an answer, or that its clients may be waiting for. Sets
 * the `servers` and `callers` of snapshot->clients and the `arrivals` of its identity. */
void target_link_connections(struct target *target, struct snapshot *snapshot);
