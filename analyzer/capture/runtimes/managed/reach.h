/* The objects that can be reached from some roots along chosen fields. From a queued task along its
 * continuations, these are the waits that it would end. */
#pragma once

#include "capture/runtimes/managed/heap.h"

/* Of a longer queue, only so many tasks are followed. */
enum { MAX_FOLLOWED_TASKS = 20000 };

struct reached {
    struct object object;
    void *origin; /* given with the first root that led here */
    UT_hash_handle hh;
};

struct reach {
    struct arena arena;
    const char *const *fields; /* NULL-terminated; the elements of arrays are always followed */
    bool (*is_dead_end)(struct object object);
    struct reached *objects;
};

void reach_init(struct reach *reach, const char *const *fields,
                bool (*is_dead_end)(struct object object));
void reach_deinit(struct reach *reach);

void reach_from(struct reach *reach, struct object root, void *origin);
/* NULL if the object was not reached. */
void *reach_origin(const struct reach *reach, uint64_t address);
