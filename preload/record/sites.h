/* The hot path: counting a call in the thread's table of sites. */
#pragma once

#include "record/slots.h"

struct site_key {
    uint64_t subject, place;
};

INLINE struct site_key site_key(enum event event, uintptr_t object, uintptr_t caller, uintptr_t sp)
{
    return (struct site_key){object | (uint64_t)event << TAG_SHIFT,
                             caller | sp << (TAG_SHIFT - STACK_ALIGN_SHIFT)};
}

INLINE struct site_key site_key_at(enum event event, uintptr_t object, uintptr_t frame)
{
    return site_key(event, object, frame_caller(frame), frame_call_sp(frame));
}

#define SITE_KEY(event, object) site_key(event, (uintptr_t)(object), CALLER(), CALL_SP())

INLINE unsigned hash_to_64(uint64_t word)
{
    return (word * UINT64_C(0x9e3779b97f4a7c15)) >> 58;
}

INLINE unsigned site_home(struct site_key key)
{
    return hash_to_64(key.subject + key.place);
}

INLINE bool site_matches(const struct site *site, struct site_key key)
{
    return site->subject == key.subject && site->place == key.place;
}

/* The site's index when it is not at home; a new site takes the place of an old one. */
unsigned site_search(struct slot *slot, struct site_key key);

INLINE unsigned site_find(struct slot *slot, struct site_key key)
{
    unsigned home = site_home(key);
    return LIKELY(site_matches(&slot->sites[home], key)) ? home : site_search(slot, key);
}

INLINE void site_count(struct slot *slot, unsigned index)
{
    slot->sites[index].count++;
    slot->sites[index].last = ++slot->seq;
}

INLINE void site_count_lock(struct slot *slot, unsigned index)
{
    site_count(slot, index);
    slot->recent = slot->recent << 8 | index;
}

/* The latest lock is 0 ago. */
INLINE unsigned recent_lock(const struct slot *slot, unsigned ago)
{
    unsigned index = (uint8_t)(slot->recent >> 8 * ago);
    return index < NO_SITE ? index : NO_SITE;
}

INLINE void spend_recent_locks(struct slot *slot)
{
    slot->recent = NO_SITE * 0x01010101U;
}

/* A submit is a lock and then a wake, so a wake is noted on the locks before it. Returns the last.
 */
INLINE struct site *note_wake(struct slot *slot, object_tag tag)
{
    struct site *last = &slot->sites[recent_lock(slot, 0)];
    slot->sites[recent_lock(slot, 1)].woke_later = tag;
    spend_recent_locks(slot);
    slot->woken[slot->wakes++ % SLOT_WAKES] = tag & ~TAG_BROADCAST;
    slot->seq++;
    return last;
}

INLINE void note_signal(struct slot *slot, const void *condvar, object_tag broadcast)
{
    object_tag tag = (object_tag)(uintptr_t)condvar | broadcast;
    struct site *lock = note_wake(slot, tag);
    lock->signalled = tag;
    lock->signals++;
}

INLINE void note_ring(struct slot *slot, enum event event, uintptr_t object)
{
    object_tag tag = tag_of(event, object);
    note_wake(slot, tag)->rang = tag;
}

/* Only for the body of a hook: it takes its caller. */
INLINE void note_post(uintptr_t semaphore)
{
    struct slot *slot = self;
    if (slot) {
        note_ring(slot, EVENT_POST, semaphore);
        site_count(slot, site_find(slot, SITE_KEY(EVENT_POST, semaphore)));
    }
}
