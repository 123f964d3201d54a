#include "support/random.h"

#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_MUTATIONS = 4, LONGEST_SPAN = 8, CUT_ONE_IN = 4 };
enum mutation { FLIP_BIT, RANDOM_SPAN, EDGE_SPAN, COPY_SPAN, MUTATIONS };

/* SplitMix64. */
uint64_t random_next(struct random *random)
{
    uint64_t mixed = random->state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

size_t random_below(struct random *random, size_t limit)
{
    return limit ? random_next(random) % limit : 0;
}

void random_fill(struct random *random, void *bytes, size_t size)
{
    FOR_EACH(byte, (uint8_t *)bytes, size)
        *byte = (uint8_t)random_next(random);
}

static void mutate_once(struct random *random, uint8_t *bytes, size_t size)
{
    static const uint8_t edges[] = {0x00, 0x01, 0x7f, 0x80, 0xff, '\n', '"', '9'};
    size_t span = 1 + random_below(random, MIN(size, LONGEST_SPAN));
    uint8_t *place = bytes + random_below(random, size - span + 1);
    switch (random_below(random, MUTATIONS)) {
    case FLIP_BIT:
        *place ^= 1U << random_below(random, 8);
        break;
    case RANDOM_SPAN:
        random_fill(random, place, span);
        break;
    case EDGE_SPAN:
        memset(place, edges[random_below(random, COUNT_OF(edges))], span);
        break;
    default:
        memmove(place, bytes + random_below(random, size - span + 1), span);
    }
}

void mutate(struct random *random, void *bytes, size_t size)
{
    for (size_t left = 1 + random_below(random, MOST_MUTATIONS); size > 0 && left > 0; left--)
        mutate_once(random, bytes, size);
}

void *mutated_copy(struct random *random, const void *bytes, size_t size, size_t *copy_size)
{
    *copy_size = random_below(random, CUT_ONE_IN) == 0 ? random_below(random, size) : size;
    void *copy = malloc(MAX(*copy_size, 1));
    if (!copy)
        abort();
    memcpy(copy, bytes, *copy_size);
    mutate(random, copy, *copy_size);
    return copy;
}
