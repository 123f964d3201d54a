/* Asks the kernel about the sockets of a network namespace, as sock_diag(7) describes. That takes
 * no privilege, and touches neither a process nor its descriptors. */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>

/* A socket to ask through, or -1. `space` is an open /proc/PID/ns/net, or -1 for our own. */
int socket_diag_open(int space);

typedef void diag_reader(const struct nlmsghdr *message, void *context);

/* Sends a dump request of that `type`, and gives `read` each socket of the answer. False if the
 * kernel cannot be asked, or refuses. */
bool socket_diag_dump(int kernel, int type, const void *request, size_t size, diag_reader *read,
                      void *context);
