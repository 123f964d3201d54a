#include "capture/dryrun/copier.h"

#include "base/macros.h"
#include "capture/target/raw.h"

#include <sys/syscall.h>

void copier_forget(struct copier *copier)
{
    id_table_clear(&copier->spans, NULL);
    id_table_clear(&copier->expected, NULL);
    copier->copied_bytes = 0;
}

static uint64_t page_of(uint64_t address)
{
    return address - address % page_bytes();
}

void copier_expect(struct copier *copier, uint64_t address)
{
    if (!id_table_find(&copier->expected, page_of(address)))
        *ID_TABLE_GET(&copier->expected, page_of(address), uint64_t) = page_of(address);
}

/* The vDSO reads the time from a page that cannot be copied, so its functions are replaced with
 * system calls. */
static void replace_clocks(const struct copier *copier, const struct mapping *vdso,
                           const struct piece *piece, uint8_t *bytes)
{
    static const struct {
        const char *name;
        long number;
    } clocks[] = {{VDSO_PREFIX "clock_gettime", SYS_clock_gettime},
                  {VDSO_PREFIX "gettimeofday", SYS_gettimeofday},
                  {VDSO_PREFIX "time", OLD_TIME}};
    FOR_EACH(clock, clocks, COUNT_OF(clocks)) {
        uint64_t offset =
            stacks_find_symbol(copier->stacks, vdso, clock->name, NULL) - piece->start;
        if (offset < piece->size && piece->size - offset >= SYSCALL_FUNCTION_BYTES)
            write_syscall_function(bytes + offset, clock->number);
    }
}

/* A run may visit thousands of stacks, and needs a page of each. So pieces start small, and grow
 * with each that a mapping is asked for. */
static uint64_t next_span(struct copier *copier, const struct mapping *mapping)
{
    enum { GROWTH = 4 };
    uint64_t *span = ID_TABLE_GET(&copier->spans, mapping->start, uint64_t);
    *span = *span ? MIN(*span * GROWTH, PIECE_BYTES) : page_bytes();
    return copier->copied_bytes < SANDBOX_BYTES / 4 ? *span : page_bytes();
}

/* The first thread's stack grows on demand, and may have to in a copy. */
static bool is_room_of_first_stack(const struct memory_map *map, uint64_t address)
{
    enum { USUAL_STACK_LIMIT = 8 << 20 };
    FOR_EACH(mapping, map->mappings, map->count)
        if (mapping->start > address)
            return mapping->is_first_stack && mapping->start - address <= USUAL_STACK_LIMIT;
    return false;
}

/* What cannot be read is left as zeroes. False if that is all of it. */
static bool read_pages(struct target *target, uint64_t start, uint8_t *bytes, size_t size)
{
    bool has_any = false;
    memset(bytes, 0, size);
    for (size_t done = 0; done < size; done += page_bytes()) {
        size_t got = target_read_some(target, start + done, bytes + done, size - done);
        has_any |= got > 0;
        done += got;
    }
    return has_any;
}

static struct piece copy_piece(struct copier *copier, uint64_t address, bool may_grow,
                               uint8_t *bytes)
{
    const struct memory_map *map = target_memory_map(copier->target, false);
    const struct mapping *mapping = memory_map_find(map, address);
    /* The map may be out of date. */
    uint64_t span = mapping && may_grow ? next_span(copier, mapping) : page_bytes();
    uint64_t start = address - address % span, end = start + span;
    if (mapping) {
        start = MAX(start, mapping->start);
        end = MIN(end, mapping->end);
    }
    bool exists = read_pages(copier->target, start, bytes, end - start) || mapping ||
                  is_room_of_first_stack(map, address);
    if (copier->instant && mapping && !mapping->read_only)
        instant_overlay(copier->instant, start, bytes, end - start);
    struct piece piece = {start, exists ? end - start : 0, mapping && mapping->executable,
                          mapping && mapping->read_only};
    copier->copied_bytes += piece.size;
    if (mapping && strcmp(mapping->path, VDSO_PATH) == 0)
        replace_clocks(copier, &(struct mapping){.start = mapping->start}, &piece, bytes);
    return piece;
}

size_t copier_copy(struct copier *copier, uint64_t address, struct pieces *pieces)
{
    memset(pieces, 0, offsetof(struct pieces, bytes));
    pieces->list[pieces->count++] = copy_piece(copier, address, true, pieces->bytes);
    size_t used = pieces->list->size;
    /* An entry holds its page until that has been sent. */
    uint64_t *page = id_table_find(&copier->expected, page_of(address));
    if (page)
        *page = 0;
    while (page && used + page_bytes() <= PIECE_BYTES && pieces->count < MOST_PIECES_AT_ONCE) {
        if (*page) {
            pieces->list[pieces->count] = copy_piece(copier, *page, false, pieces->bytes + used);
            used += pieces->list[pieces->count++].size;
            *page = 0;
        }
        page = id_table_next(&copier->expected, page);
    }
    return offsetof(struct pieces, bytes) + used;
}
