/* Root opens a file on a host's behalf with no more right than the host has. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { USER_NOBODY = 65534, MOST_GROUPS = 256 };

struct credentials {
    uid_t user;
    gid_t group;
    int group_count;
    gid_t groups[MOST_GROUPS];
};

/* Calls `opener` with this thread's access to files being that user's, if we are root. Gives its
 * result, or -1 if we could not change. */
int open_as_user(const struct credentials *user, int (*opener)(const void *), const void *argument);
