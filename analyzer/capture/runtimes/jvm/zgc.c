#include "capture/runtimes/jvm/zgc.h"

#include "base/macros.h"
#include "capture/runtimes/jvm/machine.h"

enum { WORD = sizeof(uint64_t), YOUNG = 0, OLD = 1 };

static bool is_generational(const struct zgc *zgc)
{
    return zgc->structs->good_mask != 0;
}

/* HotSpot does not describe its generations. Each is a part of the heap that holds its own number,
 * pointers to the heap's allocator and page table, and then its forwarding table. */
static void find_generations(struct zgc *zgc, struct heap *heap, uint64_t start)
{
    const struct zgc_structs *structs = zgc->structs;
    for (uint64_t at = start; at - start < MIN(structs->heap_size, UINT16_MAX); at += WORD) {
        uint64_t number = heap_number(heap, at - WORD, 1);
        if (number <= OLD && heap_pointer(heap, at) == start + structs->allocator &&
            heap_pointer(heap, at + WORD) == start + structs->page_table)
            zgc->tables[number] = heap_pointer(heap, at + 2ull * WORD + structs->map);
    }
}

bool zgc_learn(struct zgc *zgc, struct heap *heap, const struct zgc_structs *structs,
               uint64_t collector)
{
    uint64_t globals = heap_pointer(heap, structs->globals), start = collector + structs->heap;
    *zgc = (struct zgc){
        .structs = structs,
        .base = heap_pointer(heap, heap_pointer(heap, globals + structs->offset_mask)) + 1,
        .colours_at = heap_pointer(heap, globals + (structs->good_mask ?: structs->stale_mask)),
    };
    if (is_generational(zgc))
        find_generations(zgc, heap, start);
    else if (structs->table)
        zgc->tables[YOUNG] = heap_pointer(heap, start + structs->table + structs->map);
    return zgc->base > 1 && structs->forwarding_size && zgc->tables[YOUNG] &&
           (zgc->tables[OLD] || !is_generational(zgc));
}

/* Thomas Wang's, as ZGC's tables use it. */
static uint32_t hash_index(uint32_t key)
{
    key = ~key + (key << 15);
    key ^= key >> 12;
    key += key << 2;
    key ^= key >> 4;
    key *= 2057;
    return key ^ key >> 16;
}

/* Where a generation has moved the object at `address`; 0 if it has not. */
static uint64_t moved_to(const struct zgc *zgc, struct heap *heap, int generation, uint64_t address)
{
    enum { GRANULE_SHIFT = 21, OFFSET_BITS = 45, MAX_SHIFT = 31, MAX_PROBES = 1024 };
    const struct zgc_structs *structs = zgc->structs;
    uint64_t offset = address - zgc->base;
    uint64_t page =
        offset < zgc->base
            ? heap_pointer(heap, zgc->tables[generation] + (offset >> GRANULE_SHIFT) * WORD)
            : 0;
    if (!page)
        return 0;
    uint64_t index = (offset - heap_pointer(heap, page + structs->page_range)) >>
                     (heap_pointer(heap, page + structs->alignment_shift) & MAX_SHIFT);
    uint64_t mask = heap_pointer(heap, page + structs->entry_count) - 1;
    /* From its lowest bit, an entry holds that it is in use, the new offset and the old index. */
    for (uint64_t i = 0, first = hash_index(index); i < MAX_PROBES; i++) {
        uint64_t entry =
            heap_pointer(heap, page + structs->forwarding_size + ((first + i) & mask) * WORD);
        if (!(entry & 1))
            break;
        if (entry >> (OFFSET_BITS + 1) == index)
            return zgc->base + (entry >> 1) % (UINT64_C(1) << OFFSET_BITS);
    }
    return 0;
}

/* Up to JDK 23 there is a ZGC with one generation, whose colour is in the four bits above the
 * offset. The heap is mapped once for each colour, and this takes the first for its address. */
static uint64_t follow_in_one_generation(const struct zgc *zgc, struct heap *heap,
                                         uint64_t reference)
{
    enum { COLOURS = 16 };
    if (reference < zgc->base || reference / zgc->base >= COLOURS)
        return 0;
    uint64_t address = zgc->base + reference % zgc->base;
    bool is_stale = reference & heap_pointer(heap, zgc->colours_at);
    return (is_stale ? moved_to(zgc, heap, YOUNG, address) : 0) ?: address;
}

/* The one bit of four that stands out. */
static uint64_t colour_of(uint64_t reference)
{
    enum { COLOUR_BITS = 0xf000 };
    return (ZGC_COLOUR_IS_CLEAR ? ~reference : reference) & COLOUR_BITS;
}

/* The number of the colour's bit has a digit for each generation, which flips whenever that
 * generation starts to move its objects. */
uint64_t zgc_follow(const struct zgc *zgc, struct heap *heap, uint64_t reference)
{
    enum { ABOVE_COLOUR = 16, FROM_OLD_TO_OLD = 0x30, YOUNG_FLIP = 1, OLD_FLIP = 2 };
    if (!is_generational(zgc))
        return follow_in_one_generation(zgc, heap, reference);
    uint64_t good = colour_of(heap_pointer(heap, zgc->colours_at)), colour = colour_of(reference);
    if (!colour || !good)
        return 0;
    int bit = __builtin_ctzll(colour), flips = bit ^ __builtin_ctzll(good);
    uint64_t address = reference >> (ZGC_COLOUR_IS_CLEAR ? ABOVE_COLOUR : bit + 1), moved = 0;
    bool is_old = flips & OLD_FLIP && (reference & FROM_OLD_TO_OLD) == FROM_OLD_TO_OLD;
    if (flips & YOUNG_FLIP && !is_old)
        moved = moved_to(zgc, heap, YOUNG, address);
    if (flips & OLD_FLIP && !moved)
        moved = moved_to(zgc, heap, OLD, address);
    return moved ?: address;
}

uint64_t zgc_follow_variable(const struct zgc *zgc, struct heap *heap, uint64_t word)
{
    if (!is_generational(zgc))
        return follow_in_one_generation(zgc, heap, word);
    return moved_to(zgc, heap, YOUNG, word) ?: moved_to(zgc, heap, OLD, word) ?: word;
}
