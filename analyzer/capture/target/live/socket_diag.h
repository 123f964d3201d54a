/* Asks the kernel about the sockets of a process's network namespace, as sock_diag(7) describes.
 * That takes no privilege, and touches neither the process nor its descriptors. */
#pragma once

#include "capture/target/live/live.h"

#include <linux/netlink.h>

/* All zeroes is closed. */
struct socket_diag {
    uint64_t space; /* the inode of the namespace that `fd` is for */
    int fd;         /* -1 if we may not enter that */
};

void socket_diag_close(struct socket_diag *diag);

typedef void diag_reader(const struct nlmsghdr *message, void *context);

/* Sends a dump request, and gives `read` each socket of the answer. False if the kernel cannot be
 * asked, or refuses. */
bool socket_diag_dump(struct live *live, struct socket_diag *diag, const void *request, size_t size,
                      diag_reader *read, void *context);
