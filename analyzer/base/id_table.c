#include "base/id_table.h"

#include <libiberty/libiberty.h>

/* Ids often count up, and are used in that order. Their lowest bits are left unmixed, so that they
 * go to buckets and chains that lie side by side in memory. */
static unsigned hash_id(uint64_t id)
{
    return ((id >> 8) * 0x9e3779b97f4a7c15U >> 32) + (id & 0xff);
}

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_id(*(const uint64_t *)(key)))
#include <uthash.h>
/* In a table of 100,000, each link of a chain is a miss in the processor's cache. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 5U

struct id_entry {
    uint64_t id;
    unsigned round;
    UT_hash_handle hh;
    max_align_t contents[];
};

static struct id_entry *find(const struct id_table *table, uint64_t id)
{
    struct id_entry *entry;
    HASH_FIND(hh, table->entries, &id, sizeof id, entry);
    return entry;
}

void *id_table_find(const struct id_table *table, uint64_t id)
{
    struct id_entry *entry = find(table, id);
    return entry ? entry->contents : NULL;
}

void *id_table_get(struct id_table *table, uint64_t id, size_t size)
{
    struct id_entry *entry = find(table, id);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry + size);
        entry->id = id;
        HASH_ADD(hh, table->entries, id, sizeof id, entry);
    }
    entry->round = table->round;
    return entry->contents;
}

size_t id_table_count(const struct id_table *table)
{
    return HASH_COUNT(table->entries);
}

void *id_table_next(const struct id_table *table, const void *entry)
{
    struct id_entry *next = entry ? ((const struct id_entry *)entry - 1)->hh.next : table->entries;
    return next ? next->contents : NULL;
}

static void drop(struct id_table *table, struct id_entry *entry, void (*release)(void *entry))
{
    HASH_DEL(table->entries, entry);
    if (release)
        release(entry->contents);
    free(entry);
}

void id_table_remove(struct id_table *table, uint64_t id, void (*release)(void *entry))
{
    struct id_entry *entry = find(table, id);
    if (entry)
        drop(table, entry, release);
}

void id_table_sweep(struct id_table *table, void (*release)(void *entry))
{
    struct id_entry *entry, *next;
    HASH_ITER(hh, table->entries, entry, next)
        if (entry->round != table->round)
            drop(table, entry, release);
    table->round++;
}

void id_table_clear(struct id_table *table, void (*release)(void *entry))
{
    table->round++;
    id_table_sweep(table, release);
}
