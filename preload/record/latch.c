#include "record/latch.h"

#include "record/sites.h"

#include <sys/param.h>

enum {
    NEARBY_EVENTS = 64, /* between a submit and the wait for it */
    PLACES = 256,
    ALWAYS_LATCHED = 4,
    LOOKS_FOR_WAKER = 64,
};

/* How often each pair of places has been a candidate. Racy counts do no harm. */
static struct place {
    uint64_t key;
    uint32_t looks, hits;
} places[PLACES];

static struct place *place_for(uint64_t key)
{
    for (unsigned probe = 0; probe < TABLE_PROBES; probe++) {
        struct place *place = &places[(hash_to_64(key) * (PLACES / 64) + probe) % PLACES];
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

static bool is_own_submit(const struct slot *slot, const struct site *site)
{
    const struct assignment *assignment = &slot->assignment;
    if (site->subject >> TAG_SHIFT == EVENT_SUBMIT)
        return !assignment->nesting ||
               (site->last > assignment->started &&
                UNTAGGED(site->subject) ==
                    record->pools[(assignment->pool - 1) % RECORD_POOLS].key);
    if (assignment->nesting)
        return false;
    /* A take from the same queue since then would have begun another task. */
    for (uint64_t anchors = slot->anchors; anchors; anchors &= anchors - 1) {
        const struct site *anchor = &slot->sites[__builtin_ctzll(anchors)];
        if (UNTAGGED(anchor->subject) == UNTAGGED(site->subject) && anchor->first < site->first &&
            anchor->last > site->last)
            return false;
    }
    return true;
}

static const struct site *recent_submit(const struct slot *slot, const struct site *wait)
{
    const struct site *latest = NULL;
    for (uint64_t relocks = slot->relocks; relocks; relocks &= relocks - 1) {
        unsigned index = __builtin_ctzll(relocks);
        const struct site *site = &slot->sites[index];
        if (index != slot->wait.lock_site && wait->last - site->last <= NEARBY_EVENTS &&
            (!latest || site->last > latest->last))
            latest = site;
    }
    return latest && is_own_submit(slot, latest) ? latest : NULL;
}

static bool has_woken(const struct slot *slot, object_tag tag)
{
    for (int i = 0; i < SLOT_WAKES; i++)
        if (slot->woken[i] == tag)
            return true;
    return false;
}

/* Whoever both takes and posts a semaphore uses it as a lock, not to deliver a result. */
static bool also_waits(const struct slot *slot, const struct site *wait)
{
    if (wait->subject >> TAG_SHIFT != EVENT_SEM_WAIT)
        return false;
    for (uint64_t used = slot->used; used; used &= used - 1)
        if (slot->sites[__builtin_ctzll(used)].subject == wait->subject)
            return true;
    return false;
}

static const struct slot *find_waker(const struct slot *slot, const struct site *wait)
{
    object_tag tag = tag_of(wait->subject >> TAG_SHIFT, UNTAGGED(wait->subject));
    uint32_t count = MIN(record->header.slots_used, record_slot_count());
    for (const struct slot *other = record->slots; other < record->slots + count; other++)
        if (other != slot && other->routine == slot->routine &&
            (other->state == SLOT_LIVE || other->died > slot->born) && has_woken(other, tag) &&
            !also_waits(other, wait))
            return other;
    return NULL;
}

void latch_if_saved(struct slot *slot, uintptr_t frame)
{
    enum event event = slot->wait.event;
    if (!record || !slot->routine || slot->wait.frame != frame || slot->assignment.await.count ||
        (event > EVENT_FUTEX_WAIT && event != EVENT_READ))
        return;
    const struct site *wait = &slot->sites[slot->wait.site % SLOT_SITES];
    const struct site *submit = recent_submit(slot, wait);
    struct place *place = submit ? place_for(submit->place * 31 + wait->place) : NULL;
    if (!place || !is_due(&place->looks, LOOKS_FOR_WAKER))
        return;
    const struct slot *waker = find_waker(slot, wait);
    bool due = waker && (place->looks > LOOKS_FOR_WAKER || is_due(&place->hits, ALWAYS_LATCHED));
    struct latch *latch = due ? claim_latch(slot, frame) : NULL;
    if (!latch)
        return;
    latch->waker_tid = waker->tid;
    latch->submit = *submit;
    latch->wait = *wait;
    if (slot->wait.lock_site < NO_SITE)
        latch->lock = slot->sites[slot->wait.lock_site % SLOT_SITES];
    publish(latch);
}

void latch_await(struct slot *slot, uintptr_t frame, uintptr_t submitted_at)
{
    struct place *place = place_for(submitted_at * 31 + site_key_at(0, 0, frame).place);
    struct latch *latch =
        place && is_due(&place->hits, ALWAYS_LATCHED) ? claim_latch(slot, frame) : NULL;
    if (!latch)
        return;
    latch->submit.place = submitted_at;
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
