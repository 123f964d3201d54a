#include "watch/servers.h"

#include "base/macros.h"
#include "capture/target/target.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Asking about a socket is slow, and a server opens its listeners before its connections. */
enum { MOST_SOCKETS = 16 };

struct open_files {
    bool has_epoll;
    int sockets[MOST_SOCKETS];
    size_t socket_count;
};

static void note_file(struct open_files *files, DIR *descriptors, const char *name)
{
    char link[32] = "";
    if (readlinkat(dirfd(descriptors), name, link, sizeof link - 1) < 0)
        return;
    files->has_epoll |= strcmp(link, "anon_inode:[eventpoll]") == 0;
    /* The stdout and stderr of a service are often sockets, but never listeners. */
    int fd = (int)strtol(name, NULL, 10);
    if (fnmatch("socket:*", link, 0) == 0 && fd != STDOUT_FILENO && fd != STDERR_FILENO)
        files->sockets[files->socket_count++] = fd;
}

static struct open_files list_files(pid_t pid)
{
    struct open_files files = {0};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return files;
    for (const struct dirent *entry;
         files.socket_count < MOST_SOCKETS && (entry = readdir(descriptors));)
        note_file(&files, descriptors, entry->d_name);
    closedir(descriptors);
    return files;
}

static bool any_listens(pid_t pid, const struct open_files *files)
{
    struct live_access access = {.mem_fd = -1, .maps_fd = -1};
    struct target *target = target_open_live(pid, access, NULL);
    if (!target)
        return false;
    bool listens = false;
    struct descriptor descriptor;
    FOR_EACH(fd, files->sockets, files->socket_count)
        listens = listens || (target_describe_fd(target, *fd, &descriptor) &&
                              descriptor.kind == DESCRIPTOR_LISTENER);
    target_close(target);
    return listens;
}

bool process_is_server(pid_t pid)
{
    struct open_files files = list_files(pid);
    return files.has_epoll || (files.socket_count && any_listens(pid, &files));
}
