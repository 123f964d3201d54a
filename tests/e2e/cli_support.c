#include "cli_support.h"

#include "base/task_stat.h"

#include <string.h>
#include <unistd.h>

pid_t await_ready(struct process *process)
{
    return (pid_t)strtol(await_output(process, "ready ") + strlen("ready "), NULL, 10);
}

struct state_wish {
    pid_t pid;
    char state;
    bool wanted;
};

static bool is_in_state(struct process *process, void *context)
{
    (void)process;
    const struct state_wish *wish = context;
    struct task_stat stat;
    return task_stat_read(wish->pid, &stat) && (stat.state == wish->state) == wish->wanted;
}

void await_state(struct process *process, pid_t pid, char state, bool wanted)
{
    await_condition(process, is_in_state, &(struct state_wish){pid, state, wanted},
                    textf("process %d to %s state %c", pid, wanted ? "enter" : "leave", state));
}

struct text_wish {
    const char *path, *text;
    size_t times;
};

static bool is_in_file(struct process *process, void *context)
{
    (void)process;
    const struct text_wish *wish = context;
    return access(wish->path, R_OK) == 0 &&
           count_of_text(read_file(wish->path, NULL), wish->text) >= wish->times;
}

void await_in_file(struct process *process, const char *path, const char *text, size_t times)
{
    await_condition(process, is_in_file, &(struct text_wish){path, text, times},
                    textf("%zu of \"%s\" in %s", times, text, path));
}

const char *last_line(const char *text)
{
    const char *newline = *text ? memrchr(text, '\n', strlen(text) - 1) : NULL;
    return newline ? newline + 1 : text;
}

const char *children_of(pid_t pid)
{
    return read_file(textf("/proc/%d/task/%d/children", pid, pid), NULL);
}
