/* What `attach`, `scan` and `top` share: processes that somebody else started. */
#pragma once

#include "capture/target/machine.h"
#include "cli/reporter.h"

/* These complain when they fail. */
pid_t attaching_parse_pid(const char *text); /* 0 if it is no process id */
bool attaching_adopt(struct watcher *watcher, pid_t pid);
/* Appends the processes that a process id, ":PORT", a systemd unit or a cgroup stands for. */
bool attaching_resolve(const char *operand, UT_array *pids);

/* Whether a command that looks only once should go on: there is doubt, and it has not yet waited
 * its longest since `began_ms` of the reporter's clock. */
bool attaching_is_in_doubt(const struct reporter *reporter, int64_t began_ms);
