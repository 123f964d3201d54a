/* A process that has ended, known only by the map that it left behind. */
#include "base/macros.h"
#include "capture/target/backend.h"
#include "capture/target/files.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <stdio.h>
#include <stdlib.h>

static int remains_open_file(struct target *target, const char *path)
{
    (void)target;
    return open_for_unknown_user(open(path, O_PATH | O_CLOEXEC), 0);
}

static int remains_open_mapped(struct target *target, const struct mapping *mapping)
{
    (void)target;
    if (!mapping->inode)
        return -1;
    return open_for_unknown_user(open(mapping->path, O_PATH | O_CLOEXEC), mapping->inode);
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
