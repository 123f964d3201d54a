#include "base/task_stat.h"

#include "base/scoped.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

/* As proc_pid_stat(5) numbers the fields. */
enum { PARENT = 4, FLAGS = 9, USER_TIME = 14, SYSTEM_TIME = 15, THREADS = 20, STARTED = 22 };
enum { FLAG_EXITING = 0x4, FLAG_FORKNOEXEC = 0x40 };

bool task_stat_parse(const char *text, struct task_stat *stat)
{
    /* The name may hold anything, parentheses too. */
    const char *opening = strchr(text, '('), *closing = strrchr(text, ')');
    if (!opening || !closing || closing < opening || closing[1] != ' ' || !closing[2])
        return false;
    uint64_t values[STARTED + 1] = {0};
    const char *field = closing + 2;
    int number = PARENT;
    for (; number <= STARTED && (field = strchr(field + 1, ' ')); number++)
        values[number] = strtoull(field, NULL, 10);

    *stat = (struct task_stat){
        .state = closing[2],
        .parent = (pid_t)values[PARENT],
        .of_kernel = values[FLAGS] & TASK_FLAGS_OF_KERNEL,
        .is_exiting = values[FLAGS] & FLAG_EXITING,
        .is_fork = values[FLAGS] & FLAG_FORKNOEXEC,
        .cpu_ticks = values[USER_TIME] + values[SYSTEM_TIME],
        .system_ticks = values[SYSTEM_TIME],
        .threads = (int)values[THREADS],
        .started = values[STARTED],
    };
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(closing - opening - 1), opening + 1);
    return number > SYSTEM_TIME;
}

bool task_stat_read(pid_t pid, struct task_stat *stat)
{
    char path[32], text[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && task_stat_parse(text, stat);
}

bool task_has_exited(const struct task_stat *stat)
{
    return stat->state == 'Z' || stat->state == 'X';
}

bool task_stat_process_ended(const struct task_stat *stat)
{
    return task_has_exited(stat) && stat->threads <= 1;
}

bool pid_has_exited(pid_t pid, int pidfd)
{
    if (pidfd >= 0)
        return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
    struct task_stat stat;
    return !task_stat_read(pid, &stat) || task_stat_process_ended(&stat);
}

bool pid_is_within(pid_t pid, pid_t ancestor)
{
    enum { DEEPEST_ANCESTRY = 256 };
    struct task_stat stat = {.parent = pid};
    for (int depth = 0; depth < DEEPEST_ANCESTRY && stat.parent != ancestor; depth++)
        if (!task_stat_read(stat.parent, &stat))
            break;
    return stat.parent == ancestor;
}
