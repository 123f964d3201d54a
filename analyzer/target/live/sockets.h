/* The kernel's tables of sockets, read once for all the threads of a look. */
#pragma once

#include "target/live/live.h"

#include <netinet/in.h>

/* `link` is a path that leads to the socket, whose inode the descriptor already has. */
void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor);
void sockets_free(struct sockets *sockets);

struct endpoint {
    struct in6_addr address; /* an IPv4 address is mapped */
    uint16_t port;
};

enum { UNIX_NAME_BYTES = 112 };

struct socket_row {
    uint64_t inode; /* 0 until a connection is accepted */
    bool listening;
    int64_t pending;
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

/* Each appends `struct socket_row`s. The first takes the text of /proc/net/tcp or tcp6. */
void tcp_rows_parse(char *text, UT_array *rows);
/* In another network namespace than ours, this takes CAP_SYS_ADMIN. */
void unix_rows_read(struct live *live, UT_array *rows);

/* Sorts rows by inode, for socket_rows_find(). */
void socket_rows_sort(UT_array *rows);
struct socket_row *socket_rows_find(const UT_array *rows, uint64_t inode);
