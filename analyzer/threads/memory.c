#include "threads/memory.h"

#include "base/macros.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

uint64_t memory_word(struct target *target, uint64_t address)
{
    uint64_t word;
    return target_read(target, address, &word, sizeof word) ? word : 0;
}

bool memory_may_be_pointer(uint64_t word)
{
    enum { LOWEST_BIT = 16, USER_BITS = 47 };
    return word >> LOWEST_BIT && !(word >> USER_BITS) && word % sizeof word == 0;
}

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

/* The Itanium ABI puts the type_info just before a vtable's functions, and the name second in it.
 */
bool memory_has_type(struct target *target, uint64_t object, const char *glob)
{
    enum { MAX_NAME = 128 };
    uint64_t vtable = memory_word(target, object);
    const struct mapping *mapping = memory_mapping_at(target, vtable);
    if (!mapping || !*mapping->path)
        return false;
    uint64_t type = memory_word(target, vtable - sizeof vtable);
    char name[MAX_NAME];
    /* gcc marks the types that are local to a module with a star. */
    return target_read_text(target, memory_word(target, type + sizeof type), name, sizeof name) &&
           fnmatch(glob, name + (*name == '*'), FNM_EXTMATCH) == 0;
}

/* A block follows its size, and the size of the next one has a flag for its being in use. */
uint64_t memory_block_end(struct target *target, uint64_t object, size_t limit)
{
    enum { IN_USE = 1, FLAGS = 7, ALIGNMENT = 16, SMALLEST = 32, HEADER = sizeof(uint64_t) };
    uint64_t size = memory_word(target, object - HEADER) & ~(uint64_t)FLAGS;
    bool is_block = (object | size) % ALIGNMENT == 0 && size >= SMALLEST && size <= limit &&
                    memory_word(target, object + size - HEADER) & IN_USE;
    const struct mapping *mapping = memory_mapping_at(target, object);
    return MIN(object + (is_block ? size - HEADER : limit), mapping ? mapping->end : UINT64_MAX);
}

uint64_t memory_stack_end(struct target *target, uint64_t sp, uint64_t self)
{
    if (self > sp)
        return self;
    /* The main thread's descriptor is not on its stack, but that stack is always in the map. */
    const struct mapping *mapping = memory_mapping_at(target, sp);
    return mapping ? mapping->end : sp;
}

size_t memory_read_stack(struct target *target, uint64_t sp, uint64_t self, uint64_t *words,
                         size_t capacity)
{
    size_t count = MIN(capacity, (memory_stack_end(target, sp, self) - sp) / sizeof *words);
    return sp && target_read(target, sp, words, count * sizeof *words) ? count : 0;
}
