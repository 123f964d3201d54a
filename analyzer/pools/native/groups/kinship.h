/* Sorts the threads that no pool has claimed into families: those that run one loop for one object.
 */
#pragma once

#include "pools/native/groups/anatomy.h"
#include "pools/native/groups/containers.h"

/* A thread's argument and the first words there: enough for a vtable or a function, and the pool.
 */
enum { CLUES = 5 };

struct relative {
    struct thread *thread;
    struct member *member;
    const struct anatomy *anatomy; /* NULL while it runs */
    uint64_t family;               /* the same in every look; 0 if it has none */
    uint64_t clues[CLUES];
};

/* Families lie together in the result, each by ascending tid. It lives in the snapshot's arena. */
struct relative *kinship_sort(struct roster *roster, struct look_context *look, size_t *count);

/* How many of `count` relatives are of the first one's family. */
size_t kinship_family_size(const struct relative *relatives, size_t count);

/* The objects that a whole family was started with, each cut off where one of anybody else begins.
 * So one that another family was given too is empty.
 * Returns their count. */
size_t kinship_objects(struct target *target, const struct relative *family, size_t size,
                       const struct relative *everybody, size_t count,
                       struct extent objects[static CLUES]);
