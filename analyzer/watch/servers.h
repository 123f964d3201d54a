#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether the process holds a listening socket. That makes it worth watching with one thread. */
bool process_is_server(pid_t pid);
