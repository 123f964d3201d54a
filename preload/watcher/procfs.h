/* What /proc says of a process. A pid of 0 is this one. All give 0 or false if it cannot be read.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

int parent_of(int pid);
bool has_terminal(void);
/* The memory that ps shows as the command line. */
char *own_arguments(size_t *size);
unsigned long start_time_of(int pid);
unsigned long seccomp_filters_of(int pid);
bool environment_holds(int pid, const char *text);

/* After unshare(CLONE_NEWPID), the next child is the init of a namespace that ends with it. */
bool children_get_other_pids(void);

/* Closes every descriptor from `first` up. close_range() is newer than some kernels and filters. */
void close_from(int first);
