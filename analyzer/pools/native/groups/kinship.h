/* Sorts the threads that no pool has claimed into families: those that run one loop for one object.
 */
#pragma once

#include "pools/native/groups/anatomy.h"
#include "pools/native/roster.h"

struct relative {
    struct thread *thread;
    struct member *member;
    const struct anatomy *anatomy; /* NULL while it runs */
    uint64_t family;               /* the same in every look; 0 if it has none */
};

/* Families lie together in the result, each by ascending tid. It lives in the snapshot's arena. */
struct relative *kinship_sort(struct roster *roster, struct scene *scene, size_t *count);

/* How many of `count` relatives are of the first one's family. */
size_t kinship_family_size(const struct relative *relatives, size_t count);
