/* Seeded randomness for property tests: the same seed gives the same inputs on every machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `struct random random = {.state = SEED};` with any seed. */
struct random {
    uint64_t state;
};

uint64_t random_next(struct random *random);
/* From 0 to `limit` - 1. */
size_t random_below(struct random *random, size_t limit);
void random_fill(struct random *random, void *bytes, size_t size);

/* Damages a few places in `bytes`. */
void mutate(struct random *random, void *bytes, size_t size);
/* A damaged and sometimes cut-off copy, to free. It has no slack, so ASan sees any overrun. */
void *mutated_copy(struct random *random, const void *bytes, size_t size, size_t *copy_size);
