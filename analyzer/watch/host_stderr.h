/* A side process holds a host's stderr only to write, or a pipe's reader would wait for it. */
#pragma once

#include "record/protocol.h"

#include <sys/types.h>

/* A new descriptor; or -1, also if descriptor 2 holds another file than the host has named. */
int borrow_stderr(pid_t pid, int pidfd, struct file_id expected);

/* Whether a write of ours to a descriptor of this host does no more than the host's own would. */
bool may_write_for(pid_t pid, int fd);
