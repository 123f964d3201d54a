#include "capture/runtimes/managed/heap.h"

#include "base/macros.h"

#include <libiberty/libiberty.h>

enum { MAX_KEPT_TYPES = 20000, MAX_BASE_TYPES = 64 };
enum { SMALL_BLOCK_SHIFT = 9, PAGE_SHIFT = 12, CACHED_BLOCKS = 1021, RECENT_FIELDS = 31 };

struct heap_cache {
    unsigned shift;
    uint64_t addresses[CACHED_BLOCKS];
    uint8_t blocks[CACHED_BLOCKS << PAGE_SHIFT];
};

void heap_init(struct heap *heap, struct target *target)
{
    *heap = (struct heap){.target = target, .reference_size = sizeof(uint64_t)};
    arena_init(&heap->arena);
}

static void forget_types(struct heap *heap)
{
    HASH_CLEAR(hh, heap->types);
    arena_deinit(&heap->arena);
}

void heap_deinit(struct heap *heap)
{
    forget_types(heap);
    id_table_clear(&heap->non_types, NULL);
    free(heap->cache);
}

bool heap_trim(struct heap *heap)
{
    id_table_clear(&heap->non_types, NULL);
    if (HASH_COUNT(heap->types) <= MAX_KEPT_TYPES)
        return false;
    forget_types(heap);
    arena_init(&heap->arena);
    return true;
}

void heap_refresh(struct heap *heap)
{
    if (!heap->cache) {
        heap->cache = xmalloc(sizeof *heap->cache);
        heap->cache->shift = SMALL_BLOCK_SHIFT;
    }
    memset(heap->cache->addresses, 0, sizeof heap->cache->addresses);
}

void heap_read_ahead(struct heap *heap, bool ahead)
{
    heap_refresh(heap);
    heap->cache->shift = ahead ? PAGE_SHIFT : SMALL_BLOCK_SHIFT;
}

/* The byte at `address` in the cache, and how many follow it there. */
static const uint8_t *cached(struct heap *heap, uint64_t address, size_t *size)
{
    struct heap_cache *cache = heap->cache;
    size_t block_size = (size_t)1 << cache->shift, slot = (address >> cache->shift) % CACHED_BLOCKS;
    uint64_t start = address & -block_size;
    uint8_t *block = cache->blocks + (slot << cache->shift);
    if ((cache->addresses[slot] != start || !start) &&
        !target_read(heap->target, start, block, block_size))
        memset(block, 0, block_size);
    cache->addresses[slot] = start;
    *size = block_size - (address - start);
    return block + (address - start);
}

void heap_read(struct heap *heap, uint64_t address, void *buffer, size_t size)
{
    if (!heap->cache && !target_read(heap->target, address, buffer, size))
        memset(buffer, 0, size);
    for (size_t done = 0, part; heap->cache && done < size; done += part) {
        const uint8_t *bytes = cached(heap, address + done, &part);
        part = MIN(part, size - done);
        memcpy((uint8_t *)buffer + done, bytes, part);
    }
}

uint64_t heap_number(struct heap *heap, uint64_t address, size_t size)
{
    uint64_t number = 0;
    if (address >> PAGE_SHIFT) /* else it is a field of null */
        heap_read(heap, address, &number, size);
    return number;
}

uint64_t heap_pointer(struct heap *heap, uint64_t address)
{
    return heap_number(heap, address, sizeof(uint64_t));
}

/* A type enters the table after its bases, so that no garbage can make them a cycle. */
static const struct type *learn_type(struct heap *heap, uint64_t address, int bases_left)
{
    struct type *type;
    HASH_FIND(hh, heap->types, &address, sizeof address, type);
    if (type || !address || !bases_left || id_table_find(&heap->non_types, address))
        return type;
    if (heap->cache)
        heap_refresh(heap);
    struct type described = {.address = address};
    uint64_t super = heap->describe(heap, &described);
    if (!described.name) {
        ID_TABLE_GET(&heap->non_types, address, bool);
        return NULL;
    }
    described.super = learn_type(heap, super, bases_left - 1);
    described.recent = ARENA_ARRAY(&heap->arena, const struct field *, RECENT_FIELDS);
    type = ARENA_NEW(&heap->arena, struct type);
    *type = described;
    HASH_ADD(hh, heap->types, address, sizeof address, type);
    return type;
}

const struct type *heap_type(struct heap *heap, uint64_t address)
{
    return learn_type(heap, address, MAX_BASE_TYPES);
}

const struct field *type_field(const struct type *type, const char *name)
{
    const struct field *found = NULL,
                       **recent = type ? &type->recent[(uintptr_t)name % RECENT_FIELDS] : &found;
    if (*recent && strcmp((*recent)->name, name) == 0)
        return *recent;
    for (; type; type = type->super)
        for (size_t i = 0; i < type->field_count; i++)
            if (strcmp(type->fields[i].name, name) == 0)
                *recent = found = &type->fields[i];
    return found;
}

struct object object_at(struct heap *heap, uint64_t address)
{
    const struct type *type = address ? heap_type(heap, heap->type_address(heap, address)) : NULL;
    return (struct object){heap, type ? address : 0, type};
}

static uint64_t address_in(struct heap *heap, uint64_t reference)
{
    if (heap->decode)
        return heap->decode(heap, reference);
    return reference ? heap->reference_base + (reference << heap->reference_shift) : 0;
}

struct object object_of_reference(struct heap *heap, uint64_t reference)
{
    return object_at(heap, address_in(heap, reference));
}

struct object object_behind(struct heap *heap, uint64_t address)
{
    return object_of_reference(heap, heap_number(heap, address, heap->reference_size));
}

bool object_is(struct object object, const char *pattern)
{
    for (const struct type *type = object.type; type; type = type->super)
        if (matches(type->name, pattern))
            return true;
    return false;
}

uint64_t object_field_address(struct object object, const char *field)
{
    const struct field *found = type_field(object.type, field);
    return found && !found->is_static ? object.address + found->offset : 0;
}

struct object object_get(struct object object, const char *field)
{
    const struct field *found = type_field(object.type, field);
    bool readable = found && found->is_reference && !found->is_static;
    return object_behind(object.heap, readable ? object.address + found->offset : 0);
}

int64_t object_number(struct object object, const char *field)
{
    const struct field *found = type_field(object.type, field);
    if (!found || !found->size || found->is_static)
        return 0;
    uint64_t number = heap_number(object.heap, object.address + found->offset, found->size);
    int spare_bits = (int)(sizeof number - found->size) * NBBY;
    return (int64_t)(number << spare_bits) >> spare_bits;
}

uint32_t object_length(struct object array)
{
    if (!array.type || !array.type->elements_at)
        return 0;
    return heap_number(array.heap, array.address + array.heap->length_at, sizeof(uint32_t));
}

uint64_t object_element_address(struct object array, uint32_t index)
{
    struct heap *heap = array.heap;
    uint64_t at = array.address + array.type->elements_at + (uint64_t)index * heap->reference_size;
    return address_in(heap, heap_number(heap, at, heap->reference_size));
}

struct object object_element(struct object array, uint32_t index)
{
    return array.type ? object_at(array.heap, object_element_address(array, index)) : array;
}
