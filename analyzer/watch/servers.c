#include "watch/servers.h"

#include "target/target.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Asking about a socket is slow, and a server opens its listeners before its connections. */
enum { MOST_SOCKETS = 16 };

static bool is_socket(DIR *descriptors, const char *name)
{
    char link[sizeof "socket:"] = "";
    return readlinkat(dirfd(descriptors), name, link, sizeof link - 1) > 0 &&
           strcmp(link, "socket:") == 0;
}

/* The stdout and stderr of a service are often sockets, but never listeners. */
static size_t list_sockets(pid_t pid, int sockets[MOST_SOCKETS])
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; count < MOST_SOCKETS && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd != STDOUT_FILENO && fd != STDERR_FILENO && is_socket(descriptors, entry->d_name))
            sockets[count++] = fd;
    }
    closedir(descriptors);
    return count;
}

bool process_is_server(pid_t pid)
{
    int sockets[MOST_SOCKETS];
    size_t count = list_sockets(pid, sockets);
    struct live_access access = {.mem_fd = -1, .maps_fd = -1};
    struct target *target = count ? target_open_live(pid, access, NULL) : NULL;
    if (!target)
        return false;
    bool listens = false;
    struct descriptor descriptor;
    for (size_t i = 0; i < count && !listens; i++)
        listens = target_describe_fd(target, sockets[i], &descriptor) &&
                  descriptor.kind == DESCRIPTOR_LISTENER;
    target_close(target);
    return listens;
}
