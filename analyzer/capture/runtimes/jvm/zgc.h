/* Where a reference leads under ZGC. That collector moves objects while the program runs, and mends
 * a reference only when it is next loaded. Until then, its colour says that it may be stale, and a
 * table for each emptied page says where the objects went. */
#pragma once

#include "capture/runtimes/jvm/structs.h"

struct zgc {
    const struct zgc_structs *structs; /* NULL under any other collector */
    uint64_t base;                     /* of the heap, and also its size */
    uint64_t colours_at;               /* of the mask that tells good references from stale ones */
    uint64_t tables[2];                /* the young generation's, or the only one; and the old's */
};

/* `collector` is the ZCollectedHeap. False if its layout is unknown. */
bool zgc_learn(struct zgc *zgc, struct heap *heap, const struct zgc_structs *structs,
               uint64_t collector);

/* The present address of the object that a reference in the heap points to. */
uint64_t zgc_follow(const struct zgc *zgc, struct heap *heap, uint64_t reference);

/* The same for a word of a stack. Generational ZGC keeps no colour there, so this is only where the
 * object went if the word is stale. */
uint64_t zgc_follow_variable(const struct zgc *zgc, struct heap *heap, uint64_t word);
