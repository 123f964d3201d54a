/* Hosts that have come to rest. */
#pragma once

#include "support/harness.h"

/* Whether the status file of each thread holds the text, which may be a glob. */
bool threads_all_show(pid_t pid, const char *text);

/* Waits until every thread of `pid`, which is the process or a descendant, sleeps. */
void await_asleep(struct process *process, pid_t pid);
/* Starts a fixture, and waits for its "ready" and then for that. */
struct process *start_asleep(const char *const *argv);
