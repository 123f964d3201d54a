/* Cheap questions about processes that are not being watched, by which to choose those that should
 * be. A function that takes `pids` appends to that array of ints, and may repeat itself. */
#pragma once

#include "base/id_table.h"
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
/* Those that have started since the last call, which left its marks in `newest_ids`. That is far
 * cheaper than to list all, for which the kernel walks every thread. False if it cannot tell. */
bool machine_new_processes(pid_t newest_ids[static 2], UT_array *pids);
void machine_children(pid_t pid, UT_array *pids);
/* Those that listen on a TCP port: in our network namespace, or if none does, in any other. */
void machine_port_holders(uint16_t port, UT_array *pids);
/* Those in a cgroup or below it. It is given by its path, or by its last name, as a unit is. */
void machine_group_members(const char *group, UT_array *pids);

/* Whether work can queue up for the process though it has one thread: it holds a listening socket,
 * a client's connection, or the epoll set of an event loop. */
bool machine_is_server(pid_t pid);

/* All zeroes to begin with. */
struct client_search {
    int64_t searched_ms;
    struct id_table unread; /* what the last search found unread, but not old */
};

/* The servers of each listener at which a client may be waiting. The first search takes whatever
 * may be. Later ones take a request when it has waited for a second, and do not come back to one
 * that has been read, as a long poll has. Returns the number of listeners that have a queue and no
 * process that may be read. */
int machine_waited_for(struct client_search *search, UT_array *pids);

/* Of all its threads together, for the price of one system call. 0 if it has ended. */
uint64_t machine_cpu_ns(pid_t pid);

/* For how long a read of its memory, its map or its arguments would have had to wait by now, as the
 * kernel has locked them. 0 if they can be read. */
int64_t machine_memory_locked_ms(pid_t pid);

enum { SIGNATURE_ONE_THREAD, SIGNATURE_REFUSED, SIGNATURE_FIRST };

/* What the last signature of a process saw. All zeroes to begin with. */
struct wait_history {
    uint64_t program;
    struct id_table threads; /* each together with its place */
    struct id_table counts;  /* of the threads that counted, by place */
    bool has_past;           /* then only those counted that had been in their place before */
};

/* A hash of the program and of what is new in where its threads wait: more of them are in some
 * place than `known` has for any copy of it. If nothing is, that is `history->program`. From the
 * second time on, a thread counts only if it was in the same place last time, which leaves out the
 * passing waits of a busy process. It reads no stack. A process that is stopped or gone counts as
 * having one thread. */
uint64_t machine_wait_signature(pid_t pid, struct wait_history *history,
                                const struct id_table *known);
/* Adds the threads that have been seen to stay to `known`. */
void wait_history_teach(const struct wait_history *history, struct id_table *known);
/* The next signature is like a first. */
void wait_history_clear(struct wait_history *history);
