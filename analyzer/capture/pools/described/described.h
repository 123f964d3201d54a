/* Who works for the pools that an adapter or the program itself describes, and what is queued? The
 * record says so outright. A pool's id is its key there. */
#pragma once

#include "base/id_table.h"
#include "capture/threads/record_cache.h"
#include "capture/threads/source.h"

struct described {
    struct record_cache *records;
    struct id_table samples; /* of the pools that have a worker, by their entry's number */
};

void described_deinit(struct described *described);

/* After every glance at the records. */
void described_update(struct described *described);

/* Whether some pool has work, no worker to spare, and has not moved since the glance before. With
 * `provably`, its workers must also have said what they wait for. */
bool described_is_stalling(const struct described *described, bool provably);

void described_add_pools(const struct described *described, struct look_context *look);

/* A pool of the snapshot for the entry, as yet without workers if it is new. */
struct pool *described_pool(struct look_context *look, const struct pool_entry *entry);

/* The snapshot's pool for an entry's number, as tasks hold it; or NULL. */
struct pool *described_pool_numbered(struct reader *reader, struct look_context *look,
                                     uint32_t number);
