/* Opening files by names that a host controls. Each is first located, which opens nothing, and then
 * read only if it is a regular file: a FIFO would block us, and a device may act when opened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An O_PATH descriptor, or -1. Neither ".." nor a link leads out of `root`. */
int locate_in_root(int root, const char *path);
/* Opens what an O_PATH descriptor has located. */
int reopen(int located, int access_mode);
/* Closes `located`, which may be -1. Unless `inode` is 0, the file must have that number. */
int open_located(int located, uint64_t inode);
/* The same for a host that is gone, and may have dropped root: root then reads on its behalf only
 * what the file's mode grants to everyone. */
int open_for_unknown_user(int located, uint64_t inode);

/* The contents of a file of any size, terminated, for the caller to free; or NULL. */
char *read_whole(int fd);
