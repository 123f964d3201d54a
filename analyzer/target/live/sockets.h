/* The kernel's tables of sockets, read once for all the threads of a look. */
#pragma once

#include "target/live/socket_rows.h"

/* `link` is a path that leads to the socket, whose inode the descriptor already has. */
void sockets_describe(struct live *live, const char *link, struct descriptor *descriptor);
void sockets_free(struct sockets *sockets);

/* The rows of the process's own listeners, each TCP port once. Valid until the next call. */
const UT_array *sockets_own_listeners(struct live *live);
/* Appends the rows that a query finds in the process's network namespace. */
void sockets_query(struct live *live, const struct socket_query *query, UT_array *rows);
