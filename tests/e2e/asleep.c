#include "asleep.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>

static bool status_shows(const char *path, const char *pattern)
{
    char status[1024] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool shows = fread(status, 1, sizeof status - 1, file) && fnmatch(pattern, status, 0) == 0;
    return fclose(file) == 0 && shows;
}

bool threads_all_show(pid_t pid, const char *text)
{
    glob_t files;
    cr_assert_eq(glob(textf("/proc/%d/task/*/status", pid), 0, NULL, &files), 0);
    const char *pattern = textf("*%s*", text);
    size_t shown = 0;
    while (shown < files.gl_pathc && status_shows(files.gl_pathv[shown], pattern))
        shown++;
    bool all = shown == files.gl_pathc;
    globfree(&files);
    return all;
}

static bool is_asleep(struct process *process, void *pid)
{
    (void)process;
    return threads_all_show(*(pid_t *)pid, "State:\tS");
}

void await_asleep(struct process *process, pid_t pid)
{
    await_condition(process, is_asleep, &pid, "every thread to wait");
}

struct process *start_asleep(const char *const *argv)
{
    struct process *host = START(.argv = argv);
    await_output(host, "ready");
    await_asleep(host, host->pid);
    return host;
}
