#include "capture/threads/memory.h"

#include "base/macros.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = element;
    return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *memory_mapping_at(struct target *target, uint64_t address)
{
    size_t count;
    const struct mapping *mappings = target_mappings(target, &count);
    return count ? bsearch(&address, mappings, count, sizeof *mappings, compare_address) : NULL;
}

bool memory_is_in(struct target *target, uint64_t address, const char *glob)
{
    const struct mapping *mapping = memory_mapping_at(target, address);
    return mapping && fnmatch(glob, basename(mapping->path), 0) == 0;
}
