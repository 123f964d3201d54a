/* What is remembered of each thread, pool or call site from one look to the next, by its id. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zeroes is an empty table. Entries never move. */
struct id_table {
    struct id_entry *entries;
    unsigned round;
};

/* The entry, or NULL. */
void *id_table_find(const struct id_table *table, uint64_t id);
/* The entry, which is `size` zero bytes if it is new. It outlives the next id_table_sweep(). */
void *id_table_get(struct id_table *table, uint64_t id, size_t size);
#define ID_TABLE_GET(table, id, type) ((type *)id_table_get(table, id, sizeof(type)))

/* If it is there. `release` is as for id_table_sweep(). */
void id_table_remove(struct id_table *table, uint64_t id, void (*release)(void *entry));

size_t id_table_count(const struct id_table *table);

/* In the order in which they were added: the first for NULL, and NULL after the last. */
void *id_table_next(const struct id_table *table, const void *entry);
#define ID_TABLE_FOR_EACH(type, item, table) \
    for (type * (item) = id_table_next(table, NULL); (item); (item) = id_table_next(table, item))

/* Drops the entries that id_table_get() has not returned since the last sweep. `release`, which may
 * be NULL, frees what an entry owns. */
void id_table_sweep(struct id_table *table, void (*release)(void *entry));
void id_table_clear(struct id_table *table, void (*release)(void *entry));
