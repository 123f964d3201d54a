/* The parts of a process's identity, each from the text of a file in /proc. */
#pragma once

#include "facts/snapshot.h"

/* `command` is /proc/PID/cmdline with a zero after its `length` bytes. `room` is what the arguments
 * took when the process started. `program` is the file name of what it runs. */
const char *identity_title(struct arena *arena, const char *program, const char *command,
                           size_t length, size_t room);
const char *identity_script(struct arena *arena, const char *program, const char *command,
                            size_t length);
/* Sets `unit` and `container` from /proc/PID/cgroup, which it cuts up. True if it is in a pod. */
bool identity_place(struct arena *arena, char *cgroups, struct process_identity *identity);
