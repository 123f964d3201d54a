/* Files of a live process, opened inside its root and with no more right than it has itself. */
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/target/files.h"
#include "capture/target/live/live.h"

#include <fcntl.h>
#include <inttypes.h>

/* The last of the real, effective, saved and file system ids. */
static unsigned file_system_id(const char *ids)
{
    char *rest = (char *)ids;
    for (int i = 0; i < 3; i++)
        (void)strtoul(rest, &rest, 10);
    return *rest == '\t' ? strtoul(rest, NULL, 10) : -1U;
}

static bool read_credentials(const struct live *live, struct credentials *host)
{
    char status[STATUS_BYTES];
    if (!proc_read(live, live->delegate, "status", status, sizeof status))
        return false;
    host->user = file_system_id(status_field(status, "Uid"));
    host->group = file_system_id(status_field(status, "Gid"));
    host->group_count = 0;
    char *rest = (char *)status_field(status, "Groups");
    while (host->group_count < MOST_GROUPS && *rest && rest[1] >= '0' && rest[1] <= '9')
        host->groups[host->group_count++] = strtoul(rest + 1, &rest, 10);
    return true;
}

uid_t live_user(struct target *target)
{
    struct live *live = live_of(target);
    struct credentials host;
    if (read_credentials(live, &host))
        live->user = host.user;
    return live->user;
}

struct wanted_file {
    int root;
    const char *path;
    uint64_t inode;
};

static int open_wanted(const void *wanted_file)
{
    const struct wanted_file *wanted = wanted_file;
    return open_located(locate_in_root(wanted->root, wanted->path), wanted->inode);
}

static int open_as_host(const struct live *live, int root, const char *path, uint64_t inode)
{
    struct credentials host;
    if (geteuid() != 0 || !read_credentials(live, &host))
        return open_for_unknown_user(locate_in_root(root, path), inode);
    return open_as_user(&host, open_wanted, &(struct wanted_file){root, path, inode});
}

static int open_own_root(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

int live_open_file(struct target *target, const char *path)
{
    struct live *live = live_of(target);
    SCOPED_FD int root = proc_open(live, "root", O_PATH);
    if (root < 0) /* a non-dumpable host hides its root, which is most likely ours */
        root = open_own_root();
    return open_as_host(live, root, path, 0);
}

int live_open_mapped(struct target *target, const struct mapping *mapping)
{
    struct live *live = live_of(target);
    char link[64];
    snprintf(link, sizeof link, "../map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    /* What the host has mapped it can read, but only an administrator may follow these links. */
    int fd = open_located(openat(live->tasks, link, O_PATH | O_CLOEXEC), 0);
    if (fd < 0)
        fd = open_located(proc_open(live, "exe", O_PATH), mapping->inode);
    if (fd < 0) {
        SCOPED_FD int root = proc_open(live, "root", O_PATH);
        fd = open_as_host(live, root, mapping->path, mapping->inode);
    }
    if (fd < 0) { /* the map of a host in a chroot shows paths from our own root */
        SCOPED_FD int root = open_own_root();
        fd = open_as_host(live, root, mapping->path, mapping->inode);
    }
    return fd;
}
