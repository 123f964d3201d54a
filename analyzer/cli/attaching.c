#include "cli/attaching.h"

#include "base/macros.h"
#include "cli/console.h"
#include "cli/option_types.h"

#include <fnmatch.h>

enum { STALL_TIMES_TO_WAIT = 3 };

/* On a busy machine, a few looks outlast a short stall time. And processes are judged as one pool
 * only after a look at each, so there even --stall 0 takes a few. */
enum { LEAST_WAIT_MS = 2000 };

pid_t attaching_parse_pid(const char *text)
{
    pid_t pid = parse_positive(text);
    if (!pid)
        complain("\"%s\" is not a process id", text);
    return pid;
}

bool attaching_adopt(struct watcher *watcher, pid_t pid)
{
    struct error error;
    return watcher_adopt(watcher, pid, &error) || complain("%s", error.message);
}

bool attaching_resolve(const char *operand, UT_array *pids)
{
    static const char mount[] = "/sys/fs/cgroup/";
    size_t before = utarray_len(pids);
    if (*operand == ':') {
        int port = parse_positive(operand + 1);
        if (!port || port > UINT16_MAX)
            return complain("\"%s\" is not a port", operand + 1);
        machine_port_holders(port, pids);
        return utarray_len(pids) > before ||
               complain("no process that may be read listens on port %d", port);
    }
    if (fnmatch("@(*/*|*.service|*.scope|*.slice)", operand, FNM_EXTMATCH) == 0) {
        bool is_mounted = strncmp(operand, mount, strlen(mount)) == 0;
        machine_group_members(operand + (is_mounted ? strlen(mount) - 1 : 0), pids);
        return utarray_len(pids) > before || complain("no process is in %s", operand);
    }
    pid_t pid = parse_positive(operand);
    if (!pid)
        return complain("\"%s\" is not a process id, a :PORT, a NAME.service or a cgroup", operand);
    utarray_push_back(pids, &pid);
    return true;
}

bool attaching_is_in_doubt(const struct reporter *reporter, int64_t began_ms)
{
    bool has_workers = watcher_process_count(reporter->watcher) > 1;
    int64_t stall_ms = reporter->options->stall_ms;
    int64_t longest_ms =
        MAX(STALL_TIMES_TO_WAIT * stall_ms, has_workers || stall_ms ? LEAST_WAIT_MS : 0);
    return watcher_undecided(reporter->watcher) && reporter->clock_ms - began_ms < longest_ms;
}
