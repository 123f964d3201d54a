#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/live.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

static int open_of_thread(const struct live *live, pid_t tid, const char *name, int flags)
{
    char path[96];
    snprintf(path, sizeof path, "%d/%s", tid, name);
    return openat(live->tasks, path, flags | O_CLOEXEC);
}

bool proc_read(const struct live *live, pid_t tid, const char *name, char *buffer, size_t size)
{
    SCOPED_FD int fd = open_of_thread(live, tid, name, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, buffer, size - 1);
    buffer[MAX(length, 0)] = '\0';
    return length >= 0;
}

bool proc_read_name(const struct live *live, pid_t tid, char *buffer, size_t size)
{
    if (!proc_read(live, tid, "comm", buffer, size) || !*buffer)
        return false;
    buffer[strlen(buffer) - 1] = '\0'; /* a newline */
    return true;
}

static bool is_alive(const struct live *live, pid_t tid)
{
    struct task_stat stat;
    return proc_read_stat(live, tid, &stat) && !task_has_exited(&stat);
}

static bool replace_delegate(struct live *live)
{
    DIR *tasks = fdopendir(openat(live->tasks, ".", O_RDONLY | O_CLOEXEC));
    if (!tasks)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        found = tid > 0 && is_alive(live, tid);
        if (found)
            live->delegate = tid;
    }
    closedir(tasks);
    return found;
}

int proc_open(struct live *live, const char *name, int flags)
{
    int fd = open_of_thread(live, live->delegate, name, flags);
    if (fd >= 0)
        return fd;
    int cause = errno;
    if (!is_alive(live, live->delegate) && replace_delegate(live))
        return open_of_thread(live, live->delegate, name, flags);
    errno = cause;
    return -1;
}

const char *status_field(const char *status, const char *key)
{
    char start[48];
    int length = snprintf(start, sizeof start, "\n%s:", key);
    const char *field = strstr(status, start);
    return field ? field + length : "";
}

pid_t status_inner_id(const char *status, pid_t outer_id)
{
    pid_t id = outer_id;
    char *end;
    for (const char *ids = status_field(status, "NSpid"); *ids == '\t'; ids = end)
        id = (pid_t)strtol(ids + 1, &end, 10);
    return id;
}

bool proc_read_stat(const struct live *live, pid_t tid, struct task_stat *stat)
{
    char text[512];
    return proc_read(live, tid, "stat", text, sizeof text) && task_stat_parse(text, stat);
}

char *proc_read_status(pid_t id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", id);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_whole(fd);
}
