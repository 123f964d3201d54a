/* The kernel's tables of sockets, read once for all the threads of a look. */
#pragma once

#include "capture/target/live/socket_rows.h"

/* `link` is a path that leads to the socket, whose inode the descriptor already has. */
void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor);
void sockets_free(struct sockets *sockets);

struct served_sockets {
    const UT_array *listeners; /* the process's own, each TCP address once */
    const UT_array *rows;      /* those and their connections, among others; by inode */
};

/* Valid until the next call. */
struct served_sockets sockets_served(struct live *live);
