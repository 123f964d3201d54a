/* The sockets of each network namespace. All its processes share one reading of them, and
 * `since_us` is as in open_files.h. */
#pragma once

#include "base/id_table.h"
#include "capture/target/live/open_files.h"
#include "capture/target/live/socket_rows.h"

struct socket_table {
    UT_array rows;          /* by inode, so those not yet accepted come first */
    UT_array listeners;     /* the same rows again, since there are few */
    struct id_table by_key; /* for finding the far end of a connection; made on first use */
    struct arena names;
    int64_t read_us;
};

struct network {
    uint64_t id;
    pid_t member;       /* a process in it */
    int diag;           /* or -1 */
    bool has_multipath; /* set by whoever finds such a listener */
    struct socket_table tcp, local;
    int64_t searched_ms; /* by machine_waited_for(), */
    bool had_requests;   /* which then found some that waited, or might come to */
};

/* Never NULL. Valid until networks_sweep(). */
struct network *network_of(pid_t pid);
/* `family` is AF_UNIX, or any other for TCP. */
struct socket_table *network_table(struct network *network, int family, int64_t since_us);
/* The next that has a process in it, or for NULL the first. This walks the whole machine. */
struct network *networks_next(const struct network *network, int64_t since_us);

/* Whether a connection that has been accepted, or waits to be, came by that listener's address. */
bool socket_arrived_at(const struct socket_row *listener, const struct socket_row *row);
/* The listener that a connection came by, or NULL. Of several, one in `held` is preferred. */
const struct socket_row *table_listener_of(const struct socket_table *table,
                                           const struct socket_row *row, struct open_files held);
/* Listeners on one port count as one: by the lowest inode in `held`, or else the lowest of all. */
uint64_t table_listener_id(const struct socket_table *table, const struct socket_row *listener,
                           struct open_files held);

struct far_end {
    struct network *network;           /* NULL if none was found to have it */
    const struct socket_row *row;      /* NULL while the listener has yet to take it in */
    const struct socket_row *listener; /* that `row` was made by, or NULL */
};

/* The other end of a connection, if it is in `network`. `is_home` if the connection itself is. */
struct far_end network_far_end(struct network *network, const struct socket_row *row, bool is_home,
                               int64_t since_us);
/* The same, in `home` or else in any other. */
struct far_end networks_far_end(struct network *home, const struct socket_row *row,
                                int64_t since_us);

/* Forgets those that have not been asked about since the last call: our socket keeps one alive. */
void networks_sweep(void);
