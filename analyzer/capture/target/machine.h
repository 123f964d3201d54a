/* Cheap questions about processes that are not being watched, by which to choose those that should
 * be. A function that takes `pids` appends to that array of ints, and may repeat itself. */
#pragma once

#include "base/scoped.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <utarray.h>

static inline void pids_deinit(UT_array *pids)
{
    utarray_done(pids);
}

#define SCOPED_PIDS(name) SCOPED(pids_deinit) UT_array name = {.icd = ut_int_icd}

void machine_processes(UT_array *pids);
/* Those that have started since `*last_id` was the newest id, which it updates. That is far cheaper
 * than to list all, for which the kernel walks every thread. False if it cannot tell. */
bool machine_new_processes(pid_t *last_id, UT_array *pids);
void machine_children(pid_t pid, UT_array *pids);
/* Those that listen on a TCP port: in our network namespace, or if none does, in any other. */
void machine_port_holders(uint16_t port, UT_array *pids);
/* Those in a cgroup or below it. It is given by its path, or by its last name, as a unit is. */
void machine_group_members(const char *group, UT_array *pids);

/* Whether work can queue up for the process though it has one thread: it holds a listening socket,
 * a client's connection, or the epoll set of an event loop. */
bool machine_is_server(pid_t pid);

/* The servers of each listener at which a client may be waiting. A request that has been read
 * counts only if it came in the last `recent_ms`; with INT64_MAX, so does whatever cannot be dated.
 * Returns the number of such listeners whose processes may not be read. */
int machine_waited_for(int64_t recent_ms, UT_array *pids);

/* Of all its threads together, for the price of one system call. 0 if it has ended. */
uint64_t machine_cpu_ns(pid_t pid);

enum { SIGNATURE_ONE_THREAD, SIGNATURE_REFUSED, SIGNATURE_FIRST };

/* A hash of the program and of the set of places at which its threads wait, which is the same for
 * two copies of it in the same state. It reads one short file for each thread, and no memory. A
 * process that is stopped or gone counts as having one thread. */
uint64_t machine_wait_signature(pid_t pid);
