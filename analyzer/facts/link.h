/* What ties a process to others: the clients that wait for it, and the peers that it waits for. The
 * kernel knows both, whatever the language. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A connection that came from another machine, by its two addresses, as in "10.0.0.2:5432". */
struct arrival {
    const char *at, *from;
    struct arrival *prev, *next;
};

/* How an operator knows a process. Its arguments may hold secrets, and are never among these. Each
 * text is NULL if there is none. */
struct process_identity {
    pid_t parent;
    bool is_fork;          /* of that parent: it has executed no program of its own */
    const char *script;    /* that an interpreter runs: "backend.py" */
    const char *title;     /* that it wrote for itself: "postgres: shop idle in transaction" */
    const char *unit;      /* of systemd */
    const char *container; /* its short id */
    const char *pod;       /* of Kubernetes */
    const char *machine;
    bool among_machines; /* it is in a chain that spans several, so its own must be named */
    /* A few of those at its listeners, by which other machines know it. Only in a deep look. */
    struct arrival *arrivals;
};

/* The clients that came to a process by one listening socket. */
struct waiting_clients {
    const char *address; /* for people: "port 8080", or a Unix socket's path */
    uint64_t inode;      /* of the listener, and so the same in all the processes that serve it */
    int unread;          /* not accepted yet, or with a request that this process has not read */
    int unanswered;      /* it has read their request, and has not answered yet */
    int64_t longest_unread_ms, longest_unanswered_ms; /* -1 where the kernel keeps no times */

    /* Beside those. The client spoke last, just after an answer, and the process listens for more.
     * That may be its next request, or how an idle HTTP/2 client acknowledged the answer. */
    int unsure;
    int set_aside; /* of `unanswered`: left out of the poll in which the process awaits clients */

    bool listens;    /* else another process accepts them, as for a PostgreSQL backend */
    int unaccepted;  /* of `unread`; the processes that share the listener all count these */
    int connections; /* that this process has accepted and still holds, waiting or not */
    /* Totals since the watch began, which only grow. */
    uint64_t answers;     /* times that one of those connections was seen to have been answered */
    uint64_t gave_up;     /* clients that left with their request unanswered */
    uint64_t turned_away; /* connections that the listener dropped, as its queue was full */

    /* Only in a look that goes deep, and only those that may be read. */
    pid_t *servers; /* the processes that hold the listener, or a connection accepted from it */
    pid_t *callers; /* the processes at the far end of this one's connections */
    size_t server_count, caller_count;

    struct waiting_clients *prev, *next;
};

enum link_kind { LINK_SOCKET, LINK_PIPE, LINK_FILE_LOCK, LINK_CHILD, LINK_KINDS };

enum link_end {
    END_UNKNOWN, /* it is on this machine, in a process that could not be found or read */
    END_LOCAL,   /* in one of `peers` */
    END_REMOTE,  /* on another machine */
    END_NOBODY,  /* no process has it, as with a FIFO that lacks a writer */
    LINK_ENDS
};

/* Something outside a process that it waits for. Either a thread waits on it, or it is a connection
 * on which the process has sent a request and had no answer, as a proxy's to its backend. */
struct link {
    enum link_kind kind;
    uint64_t id;       /* the inode of its socket, pipe or file, or the child's pid */
    int fd;            /* the process's descriptor for it, or -1 */
    const char *label; /* for people: "127.0.0.1:5432", "/run/access.fifo"; NULL for a child */
    const char *from;  /* of a TCP connection: its own address and port */

    enum link_end end;
    /* Any one of them can end the wait: those that hold the other end or the lock, or the children.
     * Until a connection is accepted, they are those that hold the listener. It may be the process
     * itself. If it or a relative is among them, strangers that hold the same pipe are left out. */
    pid_t *peers;
    size_t peer_count;
    uint64_t listener; /* that the connection was made to, as in waiting_clients; or 0 */
    bool is_unread;    /* the peer has not accepted it, or has not read the request */
    bool is_quiet;     /* no request is known to be under way on it, and no thread waits on it */
    int64_t waited_ms; /* since the request was sent; -1 if unknown */
    uint64_t received; /* bytes so far, where the kernel counts them */

    struct link *prev, *next;
};
