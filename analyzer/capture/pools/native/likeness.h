/* A dry run for each of a thousand workers would take seconds. But workers that wait with the same
 * stack hold their pool's address at the same place in it. So once dry runs have placed enough of
 * them in one pool, any other belongs there whose stack has all the pointers that theirs share. */
#pragma once

#include "capture/pools/native/workers.h"

enum { LIKENESS_WORDS = 512 };

/* All zeroes is of no worker yet. */
struct likeness {
    uint64_t site_id;
    size_t workers;
    uint64_t pointers[LIKENESS_WORDS]; /* from the stack pointer on; 0 where they differ */
    size_t length;                     /* up to the last that is not 0 */
};

void likeness_add(struct likeness *likeness, struct target *target, const struct worker *worker);
bool likeness_fits(const struct likeness *likeness, struct target *target,
                   const struct worker *worker);
