/* One row for each socket of a network namespace. They come from sock_diag, or with less in them
 * from /proc/PID/net where that cannot be asked. */
#pragma once

#include "capture/target/live/socket_diag.h"

#include <netinet/in.h>

struct endpoint {
    struct in6_addr address; /* an IPv4 address is mapped */
    uint16_t port;
};

/* Would a listener get the connections that are made to `called`? */
bool endpoint_accepts(const struct endpoint *listener, const struct endpoint *called);

enum { UNIX_NAME_BYTES = 112 };

struct socket_row {
    uint64_t inode; /* 0 until a connection is accepted */
    int family;
    bool listening;
    bool open;        /* connected, and closed by neither end */
    bool peer_left;   /* closed by the other end alone */
    bool timed;       /* `heard_ms` and `heard_last` are known */
    bool heard_last;  /* it has received data since it last sent any */
    int64_t heard_ms; /* since it last received data, or else since it was connected */
    int64_t pending;  /* bytes to read, or connections to accept */
    union {
        struct {
            struct endpoint local, remote;
        } tcp;
        struct {
            uint64_t peer;      /* 0 until the connection is accepted */
            uint64_t queued_at; /* the listener, until then */
            char name[UNIX_NAME_BYTES];
        } local;
    };
};

extern const UT_icd socket_row_icd;

/* What the caller needs. It may get more. */
struct socket_query {
    int family; /* AF_INET or AF_INET6, for TCP; or AF_UNIX */
    bool only_listeners;
    uint16_t lowest_port, highest_port; /* local; 0 for any, and then no row is timed */
};

/* Appends to `rows`, and sorts them by inode. */
void socket_rows_read(struct live *live, struct socket_diag *diag, const struct socket_query *query,
                      UT_array *rows);
/* Each appends the rows in the text of a file: /proc/net/tcp or tcp6, and /proc/net/unix. */
void tcp_rows_parse(char *text, UT_array *rows);
void unix_rows_parse(char *text, UT_array *rows);

/* Sorts rows by inode, for socket_rows_find(). */
void socket_rows_sort(UT_array *rows);
struct socket_row *socket_rows_find(const UT_array *rows, uint64_t inode);
