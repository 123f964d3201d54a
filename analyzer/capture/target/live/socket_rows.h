/* One row for each socket of a network namespace. They come from sock_diag, or with less in them
 * from /proc/PID/net where that cannot be asked. */
#pragma once

#include "base/arena.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <utarray.h>

struct endpoint {
    struct in6_addr address; /* an IPv4 address is mapped */
    uint16_t port;
};

enum { ENDPOINT_TEXT_BYTES = INET6_ADDRSTRLEN + sizeof "[]:65535" };

/* Would a listener get the connections that are made to `called`? */
bool endpoint_accepts(const struct endpoint *listener, const struct endpoint *called);
bool endpoint_is_loopback(const struct endpoint *endpoint);
uint64_t endpoint_hash(uint64_t hash, const struct endpoint *endpoint);
/* Returns `text`. */
const char *endpoint_text(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_BYTES]);

enum speaker { SPOKE_NOBODY, SPOKE_SELF, SPOKE_PEER, SPOKE_EITHER };

struct socket_row {
    uint64_t inode; /* 0 until a connection is accepted */
    int family;
    bool listening, connecting;
    bool open;        /* connected, and closed by neither end */
    bool peer_left;   /* closed by the other end alone */
    int64_t pending;  /* bytes to read, or connections to accept */
    uint32_t dropped; /* by a listener: attempts to connect, so far */

    bool timed; /* the rest of this group is known */
    enum speaker spoke_last;
    int64_t heard_ms, spoke_ms; /* since data last went each way, or since it was connected */
    uint64_t received, sent;    /* bytes so far */

    union {
        struct {
            struct endpoint local, remote;
        } tcp;
        struct {
            const char *name;       /* "" if none; an accepted socket bears its listener's */
            uint64_t peer;          /* 0 until the connection is accepted */
            const uint32_t *queued; /* of a listener: the clients that it has yet to accept */
            size_t queued_count;
        } local;
    };
};

extern const UT_icd socket_row_icd;

/* Each fills `rows`, by ascending inode. `diag` is from socket_diag_open(), and `pid` is a process
 * in the namespace. */
void tcp_rows_read(int diag, pid_t pid, bool multipath, UT_array *rows);
void unix_rows_read(int diag, pid_t pid, struct arena *names, UT_array *rows);
/* Each appends the rows in the text of a file: /proc/net/tcp or tcp6, and /proc/net/unix. */
void tcp_rows_parse(char *text, UT_array *rows);
void unix_rows_parse(char *text, struct arena *names, UT_array *rows);

struct socket_row *socket_rows_find(const UT_array *rows, uint64_t inode);
