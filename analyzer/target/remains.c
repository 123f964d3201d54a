/* A process that has ended, known only by the map that it left behind. */
#include "base/macros.h"
#include "base/scoped.h"
#include "target/backend.h"
#include "target/files.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/stat.h>

/* The map is the host's own word, and nothing tells any more whether it had dropped root. So root
 * reads on its behalf only what the file's mode grants to everyone. */
static int open_public(const char *path, uint64_t inode)
{
    SCOPED_FD int fd = open_located(open(path, O_PATH | O_CLOEXEC), inode);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (geteuid() == 0 && !(status.st_mode & S_IROTH)))
        return -1;
    return take_fd(&fd);
}

static int remains_open_file(struct target *target, const char *path)
{
    (void)target;
    return open_public(path, 0);
}

static int remains_open_mapped(struct target *target, const struct mapping *mapping)
{
    (void)target;
    return mapping->inode ? open_public(mapping->path, mapping->inode) : -1;
}

static void remains_close(struct target *target)
{
    free(target);
}

static const struct target_backend remains_backend = {
    .open_file = remains_open_file,
    .open_mapped = remains_open_mapped,
    .close = remains_close,
};

struct target *target_open_remains(pid_t pid, const char *maps, struct error *error)
{
    struct memory_map *map = memory_map_parse(xstrdup(maps));
    FOR_EACH(mapping, map->mappings, map->count) {
        if (!mapping->executable || *mapping->path != '/')
            continue;
        struct target *target = XNEW(struct target);
        *target = (struct target){.backend = &remains_backend,
                                  .pid = pid,
                                  .inner_pid = pid,
                                  .program_address = mapping->start,
                                  .newest = map,
                                  .published = map};
        snprintf(target->program, sizeof target->program, "%s", lbasename(mapping->path));
        return target;
    }
    memory_map_free(map);
    fail(error, "process %d has exited and left no usable memory map", pid);
    return NULL;
}
