#include "cli/attaching.h"

#include "cli/console.h"
#include "cli/option_types.h"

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
