/* A side process holds a host's stderr only while it writes, or a pipe's reader would wait for it.
 */
#pragma once

#include <sys/types.h>

/* A new descriptor, or -1. */
int borrow_stderr(pid_t pid, int pidfd);
