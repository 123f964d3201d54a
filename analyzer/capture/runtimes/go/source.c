#include "capture/threads/source.h"
#include "base/macros.h"

#include <string.h>

/* Go has no library of its own, but its linker begins the writable data with this. */
static bool has_go_build_info(struct target *target)
{
    static const char magic[] = "\xff Go buildinf:";
    enum { PAGE_BYTES = 4096, MAPPINGS_OF_A_PROGRAM = 8 };
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count);
    /* The program is the first file in the map. */
    const char *program = NULL;
    int tried = 0;
    FOR_EACH(mapping, mappings, count) {
        if (*mapping->path != '/' || (program && strcmp(mapping->path, program) != 0))
            continue;
        program = mapping->path;
        char pages[2 * PAGE_BYTES];
        size_t size = MIN(sizeof pages, mapping->end - mapping->start);
        if (!mapping->executable && target_read(target, mapping->start, pages, size) &&
            memmem(pages, size, magic, sizeof magic - 1))
            return true;
        if (++tried == MAPPINGS_OF_A_PROGRAM)
            break;
    }
    return false;
}

static void *open_go(struct look_context *look)
{
    return has_go_build_info(look->target) ? look->target : NULL;
}

static void look_at_go(void *state, struct look_context *look)
{
    (void)state;
    look->snapshot->unread_runtime = "Go";
}

const struct pool_source go_source = {open_go, .look = look_at_go};
