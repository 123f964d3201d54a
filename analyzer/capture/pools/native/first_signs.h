/* When is a look worth taking at once? The record cannot show a queue, but it can show that all the
 * threads that were started alike have just come to rest, and none where a worker idles. */
#pragma once

#include "base/id_table.h"
#include "capture/threads/record_cache.h"
#include "facts/snapshot.h"

struct first_signs {
    struct id_table places; /* of hooked waits: whether threads rest there for good reason */
    unsigned looks_wanted;
};

void first_signs_deinit(struct first_signs *signs);

/* After a glance at the record. True while looks are wanted. */
bool first_signs_glance(struct first_signs *signs, const struct record_cache *records);
/* After a look, which shows who is idle. */
void first_signs_learn(struct first_signs *signs, const struct record_cache *records,
                       const struct snapshot *snapshot);
