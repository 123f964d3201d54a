#include "record/latch.h"

#include <sys/param.h>

enum {
    PLACES = 256,
    ALWAYS_LATCHED = 4,
};

/* How often each pair of places has been a candidate. Racy counts do no harm. */
static struct place {
    uint64_t key;
    uint32_t looks, hits;
} places[PLACES];

static struct place *place_for(uint64_t key)
{
    for (unsigned probe = 0; probe < TABLE_PROBES; probe++) {
        struct place *place =
            &places[((key * UINT64_C(0x9e3779b97f4a7c15) >> 56) + probe) % PLACES];
        if (place->key == key || CLAIM(place->key, 0, key))
            return place;
    }
    return NULL;
}

/* Two lines of source can share a place, by way of a common helper, so a place is never given up;
 * but it is tried ever more rarely. */
static bool is_due(uint32_t *count, uint32_t always)
{
    uint32_t turn = ++*count;
    return turn <= always || powerof2(turn);
}

static struct latch *claim_latch(const struct slot *slot, uintptr_t frame)
{
    /* On a fiber's stack there is no telling how much can be read. */
    uintptr_t depth = own_stack.base - frame;
    if (!record || depth > own_stack.reach)
        return NULL;
    for (int i = 0; i < RECORD_LATCHES; i++) {
        if (!CLAIM(record->header.latch_states[i], LATCH_FREE, LATCH_FILLING))
            continue;
        struct latch *latch = &record->latches[i];
        static const char blank[offsetof(struct latch, stack)];
        raw_copy(latch, blank, sizeof blank);
        latch->clock = LOAD(record->header.clock);
        latch->tid = slot->tid;
        latch->frame = frame;
        latch->size = MIN(depth, LATCH_STACK_BYTES);
        raw_copy(latch->stack, (const void *)frame, MIN(depth, LATCH_STACK_BYTES));
        if (slot->assignment.nesting)
            raw_copy(&latch->pool, &record->pools[(slot->assignment.pool - 1) % RECORD_POOLS],
                     sizeof latch->pool);
        return latch;
    }
    return NULL;
}

static void publish(const struct latch *latch)
{
    STORE(record->header.latch_states[latch - record->latches], LATCH_FULL);
}

void latch_await(struct slot *slot, uintptr_t frame, uintptr_t submitted_at)
{
    struct place *place =
        place_for(submitted_at * 31 + frame_caller(frame) + (own_stack.base - frame));
    struct latch *latch =
        place && is_due(&place->hits, ALWAYS_LATCHED) ? claim_latch(slot, frame) : NULL;
    if (!latch)
        return;
    latch->submitted_at = submitted_at;
    latch->await = slot->assignment.await;
    publish(latch);
}

bool latches_unread(void)
{
    for (int i = 0; record && i < RECORD_LATCHES; i++)
        if (LOAD(record->header.latch_states[i]) == LATCH_FULL)
            return true;
    return false;
}
