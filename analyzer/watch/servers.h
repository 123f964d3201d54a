#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether work can queue up for the process though it has one thread: it holds a listening socket,
 * or the epoll set of an event loop. */
bool process_is_server(pid_t pid);
