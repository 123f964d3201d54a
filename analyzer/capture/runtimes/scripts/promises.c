#include "capture/runtimes/scripts/promises.h"

#include "base/macros.h"
#include "base/scoped.h"

#include <libiberty/libiberty.h>

enum {
    TAG = 1, /* is added to the address of every object */
    MAP_WORD = 0,
    ELEMENTS_WORD = 2,
    REACTIONS_WORD = 3,
    FLAGS_WORD = 4,
    OBJECT_WORDS = 13,
    HEAP_PAGE_BYTES = 256 << 10,
    /* Either takes about a quarter of a second. */
    LARGEST_HEAP = 512 << 20,
    MOST_AWAITS = 10000,
};

/* The flags that say "pending, and has a handler". */
#define STATE_BITS UINT64_C(0x7ffffffff)

/* Versions of V8 add and drop a field here and there. */
static const struct {
    unsigned first, last;
} LIKELY_WORDS[PROMISE_STEPS] = {
    {REACTIONS_WORD, REACTIONS_WORD}, {2, 4}, {4, 6}, {4, 5}, {9, OBJECT_WORDS - 1}};

static bool find_way(struct caller *caller, uint64_t object, uint64_t goal, int step,
                     struct promise_layout *layout)
{
    uint64_t words[OBJECT_WORDS];
    if (step == PROMISE_STEPS || !(object & TAG))
        return step == PROMISE_STEPS && object == goal;
    struct caller guess = *caller; /* a wrong turn may lead to no memory */
    caller_read(&guess, object - TAG, words, sizeof words);
    layout->maps[step] = words[MAP_WORD];
    for (unsigned i = LIKELY_WORDS[step].first; i <= LIKELY_WORDS[step].last; i++) {
        layout->words[step] = i;
        if (find_way(caller, words[i], goal, step + 1, layout))
            return true;
    }
    return false;
}

bool promises_learn(struct caller *caller, uint64_t awaited, uint64_t result,
                    struct promise_layout *layout)
{
    uint64_t promise = caller_read_word(caller, awaited);
    caller_read(caller, promise - TAG, layout->sample, sizeof layout->sample);
    return find_way(caller, promise, caller_read_word(caller, result), 0, layout);
}

struct search {
    struct target *target;
    const struct promise_layout *layout;
    uint64_t awaited[MOST_AWAITS];
    size_t count;
    struct id_table results; /* of the functions that await those */
    uint64_t page[HEAP_PAGE_BYTES / WORD_BYTES];
};

/* A promise that has been moved leaves a copy behind, whose first word has no tag. */
static void consider(struct search *search, const uint64_t *words, uint64_t address)
{
    const struct promise_layout *layout = search->layout;
    if (!(words[MAP_WORD] & words[REACTIONS_WORD] & TAG) ||
        (words[FLAGS_WORD] ^ layout->sample[FLAGS_WORD]) & STATE_BITS)
        return;
    uint64_t object = words[REACTIONS_WORD], fields[OBJECT_WORDS];
    for (int step = 1; step < PROMISE_STEPS; step++) {
        size_t size = (layout->words[step] + 1) * sizeof *fields;
        if (!target_read(search->target, object - TAG, fields, size) ||
            fields[MAP_WORD] != layout->maps[step])
            return;
        object = fields[layout->words[step]];
    }
    ID_TABLE_GET(&search->results, object, bool);
    search->awaited[search->count++] = address + TAG;
}

/* No small object lies across two of V8's pages. */
static void search_page(struct search *search, uint64_t start, uint64_t end)
{
    size_t size = MIN(end - start, sizeof search->page);
    size_t count = target_read_some(search->target, start, search->page, size) / WORD_BYTES;
    uint64_t no_elements = search->layout->sample[ELEMENTS_WORD];
    for (size_t i = 0; i + PROMISE_WORDS <= count && search->count < MOST_AWAITS; i++)
        if (search->page[i + ELEMENTS_WORD] == no_elements)
            consider(search, &search->page[i], start + i * WORD_BYTES);
}

static bool may_be_heap(const struct mapping *mapping)
{
    return *mapping->path != '/' && !mapping->executable && !mapping->read_only &&
           !mapping->is_reserved && mapping->start % HEAP_PAGE_BYTES == 0;
}

const char *promises_find(struct question *question, const struct promise_layout *layout)
{
    struct target *target = question->caller.dry->look->target;
    const struct memory_map *map = target_memory_map(target, true);
    uint64_t size = 0;
    FOR_EACH(mapping, map->mappings, map->count)
        size += may_be_heap(mapping) ? mapping->end - mapping->start : 0;
    if (size > LARGEST_HEAP)
        return "Node's heap is too large to search for async functions";

    SCOPED_FREE struct search *search = XCNEW(struct search);
    search->target = target;
    search->layout = layout;
    FOR_EACH(mapping, map->mappings, map->count)
        if (may_be_heap(mapping))
            for (uint64_t at = mapping->start; at < mapping->end; at += HEAP_PAGE_BYTES)
                search_page(search, at, mapping->end);
    size_t count = search->count < MOST_AWAITS ? search->count : 0;
    question->coroutines = ARENA_ARRAY(question->arena, uint64_t, count);
    FOR_EACH(promise, search->awaited, count)
        if (!id_table_find(&search->results, *promise))
            question->coroutines[question->coroutine_count++] = *promise;
    id_table_clear(&search->results, NULL);
    return search->count == count ? NULL : "Node has too many suspended async functions to read";
}
