#include "pools/rust/memory.h"

#include "base/macros.h"
#include "target/x86_64.h"

enum {
    PAGE_WORDS = PAGE_BYTES / WORD_BYTES,
    OUTER_FRAMES_BYTES = 256 << 10,
    MODULES_LIMIT = 64,
    STATIC_LOCALS_LIMIT = 64 << 10,
    LOCALS_LIMIT = 256,
};

/* The start of a thread's block. */
struct block_head {
    uint64_t self, module_table;
};

struct words words_read(struct target *target, struct arena *arena, uint64_t address, size_t count)
{
    uint64_t *copy = ARENA_ARRAY(arena, uint64_t, count);
    size_t in_page = (PAGE_BYTES - address % PAGE_BYTES) / WORD_BYTES;
    if (target_read(target, address, copy, count * WORD_BYTES))
        return (struct words){copy, count};
    bool partly = in_page < count && target_read(target, address, copy, in_page * WORD_BYTES);
    return (struct words){copy, partly ? in_page : 0};
}

bool words_hold(struct words words, uint64_t value)
{
    FOR_EACH(word, words.at, words.count)
        if (*word == value)
            return true;
    return false;
}

uint64_t arc_count(struct target *target, uint64_t value)
{
    enum { STRONG_LIMIT = 1 << 26, WEAK_LIMIT = 1 << 16 };
    struct {
        uint64_t strong, weak; /* all strong references together hold one weak one */
    } counts;
    bool plausible = memory_may_be_pointer(value) &&
                     target_read(target, value, &counts, sizeof counts) &&
                     counts.strong < STRONG_LIMIT && counts.weak >= 1 && counts.weak < WEAK_LIMIT;
    return plausible ? counts.strong : 0;
}

static void keep_pointers(struct words from, uint64_t *kept, size_t *count)
{
    FOR_EACH(word, from.at, from.count)
        if (memory_may_be_pointer(*word) && *count < LOCALS_LIMIT)
            kept[(*count)++] = *word;
}

/* The module table has its length before it, and then two words for each module's thread-locals.
 * Those of modules loaded at the start lie just below the block; the others are on the heap. */
struct words thread_locals(struct target *target, struct arena *arena, uint64_t block)
{
    struct block_head head;
    uint64_t modules;
    if (!target_read(target, block, &head, sizeof head) || head.self != block ||
        !target_read(target, head.module_table - 2 * WORD_BYTES, &modules, sizeof modules))
        return (struct words){0};
    struct words table =
        words_read(target, arena, head.module_table, 2 * (MIN(modules, MODULES_LIMIT) + 1));

    uint64_t lowest = block;
    for (size_t i = 2; i < table.count; i += 2)
        if (block - table.at[i] <= STATIC_LOCALS_LIMIT)
            lowest = MIN(lowest, table.at[i] & ~(uint64_t)(WORD_BYTES - 1));
    uint64_t *kept = ARENA_ARRAY(arena, uint64_t, LOCALS_LIMIT);
    size_t count = 0;
    keep_pointers(words_read(target, arena, lowest, (block - lowest) / WORD_BYTES), kept, &count);
    for (size_t i = 2; i < table.count; i += 2)
        if (memory_may_be_pointer(table.at[i]) && block - table.at[i] > STATIC_LOCALS_LIMIT)
            keep_pointers(words_read(target, arena, table.at[i], PAGE_WORDS), kept, &count);
    return (struct words){kept, count};
}

bool is_in_outer_frames(uint64_t block, uint64_t address)
{
    return address < block && block - address < OUTER_FRAMES_BYTES;
}
