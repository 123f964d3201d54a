#include "watcher/procfs.h"

#include "host.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { PARENT_FIELD = 4, TERMINAL_FIELD = 7, START_TIME_FIELD = 22 };
enum { ARGUMENTS_START_FIELD = 48, ARGUMENTS_END_FIELD = 49 };
enum { CHUNK_BYTES = 2048, OVERLAP_BYTES = 64 };

static long open_file(int pid, const char *file)
{
    char path[48] = "/proc/self/";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/", pid);
    return SYSCALL(openat, AT_FDCWD, strcat(path, file), O_RDONLY | O_CLOEXEC);
}

/* Fields are numbered as in proc(5). */
static unsigned long stat_field(int pid, int number)
{
    char stat[1024] = "";
    long fd = open_file(pid, "stat");
    if (fd < 0)
        return 0;
    SYSCALL(read, fd, stat, sizeof stat - 1);
    SYSCALL(close, fd);
    const char *field = strrchr(stat, ')');
    for (int at = 2; field && at < number; at++)
        field = strchr(field + 1, ' ');
    return field ? parse_number(field + 1) : 0;
}

int parent_of(int pid)
{
    return (int)stat_field(pid, PARENT_FIELD);
}

bool has_terminal(void)
{
    return stat_field(0, TERMINAL_FIELD) != 0;
}

char *own_arguments(size_t *size)
{
    unsigned long start = stat_field(0, ARGUMENTS_START_FIELD);
    unsigned long end = stat_field(0, ARGUMENTS_END_FIELD);
    *size = start && end > start ? end - start : 0;
    return (char *)start;
}

unsigned long start_time_of(int pid)
{
    return stat_field(pid, START_TIME_FIELD);
}

/* The number that follows a short text in a file of any length; -1 if the text is not there. */
static long search_file(int pid, const char *file, const char *text)
{
    long fd = open_file(pid, file), found = -1, got;
    if (fd < 0)
        return -1;
    char chunk[OVERLAP_BYTES + CHUNK_BYTES + 1] = "";
    while (found < 0 && (got = SYSCALL(read, fd, chunk + OVERLAP_BYTES, CHUNK_BYTES)) > 0) {
        chunk[OVERLAP_BYTES + got] = '\0';
        const char *match = memmem(chunk, OVERLAP_BYTES + got, text, strlen(text));
        if (match)
            found = (long)parse_number(match + strlen(text));
        memmove(chunk, chunk + got, OVERLAP_BYTES);
    }
    SYSCALL(close, fd);
    return found;
}

unsigned long seccomp_filters_of(int pid)
{
    /* Linux counts them from 5.9 on. */
    if (search_file(pid, "status", "\nSeccomp:\t") <= 0)
        return 0;
    long filters = search_file(pid, "status", "\nSeccomp_filters:\t");
    return filters < 0 ? 1 : filters;
}

bool environment_holds(int pid, const char *text)
{
    return search_file(pid, "environ", text) >= 0;
}

bool children_get_other_pids(void)
{
    char ours[32] = "", theirs[32] = "";
    SYSCALL(readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid", ours, sizeof ours - 1);
    SYSCALL(readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", theirs,
            sizeof theirs - 1);
    return strcmp(ours, theirs) != 0;
}

void close_from(int first)
{
    SYSCALL(close, first); /* which makes room for the listing */
    long folder = SYSCALL(openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
    _Alignas(struct dirent64) char entries[CHUNK_BYTES];
    __asm__("" : "=m"(entries)); /* the kernel fills it, and clearing it could call libc */
    for (long size; (size = SYSCALL(getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            long fd = (long)parse_number(entry->d_name);
            if (fd >= first && fd != folder && *entry->d_name != '.')
                SYSCALL(close, fd);
            at += entry->d_reclen;
        }
    }
    SYSCALL(close, folder);
}
