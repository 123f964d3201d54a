#include "record/sites.h"

enum { PROBES = 4, MOST_ANCHORS = 12 };

#define BIT(index) (UINT64_C(1) << (index))

static bool has_followers(const struct site *site)
{
    return site->signalled || site->rang || site->waited;
}

/* The higher, the longer a site is kept. Short-lived mutexes must not push out a queue's. */
static uint64_t worth(const struct slot *slot, unsigned index)
{
    const struct site *site = &slot->sites[index];
    uint64_t rank = slot->anchors & BIT(index)   ? 3
                    : slot->relocks & BIT(index) ? 2
                                                 : site->count > 1 && has_followers(site);
    /* A rank is worth a head start only, or sites that were once busy would fill the table. */
    enum { HEAD_START = 4096 };
    return rank == 3 ? UINT64_MAX : site->last + rank * HEAD_START;
}

/* Whether the thread met the same queue early on, as a worker does when it takes its tasks. */
static bool revisits_anchor(const struct slot *slot, uint64_t subject)
{
    if (subject >> TAG_SHIFT == EVENT_POST)
        subject = UNTAGGED(subject) | (uint64_t)EVENT_SEM_WAIT << TAG_SHIFT;
    else if (subject >> TAG_SHIFT != EVENT_LOCK)
        return subject >> TAG_SHIFT == EVENT_SUBMIT;
    if (!(slot->anchor_filter & BIT(hash_to_64(subject))))
        return false;
    for (uint64_t anchors = slot->anchors; anchors; anchors &= anchors - 1)
        if (slot->sites[__builtin_ctzll(anchors)].subject == subject)
            return true;
    return false;
}

static void insert(struct slot *slot, unsigned index, struct site_key key)
{
    uint64_t bit = BIT(index);
    slot->anchors &= ~bit;
    slot->relocks = revisits_anchor(slot, key.subject) ? slot->relocks | bit : slot->relocks & ~bit;
    slot->sites[index] = (struct site){key.subject, key.place, .first = slot->seq + 1};
    slot->used |= bit;
    if (slot->anchor_count < MOST_ANCHORS) {
        slot->anchor_count++;
        slot->anchors |= bit;
        slot->anchor_filter |= BIT(hash_to_64(key.subject));
    }
}

static __attribute__((noinline)) unsigned least_worthy(const struct slot *slot, unsigned home)
{
    unsigned victim = home;
    uint64_t least = UINT64_MAX;
    for (unsigned probe = 0; probe < PROBES && least; probe++) {
        unsigned index = (home + probe) % SLOT_SITES;
        uint64_t value = slot->used & BIT(index) ? worth(slot, index) : 0;
        if (value < least) {
            least = value;
            victim = index;
        }
    }
    return victim;
}

/* A mutex for each task means a new site for each task, which can take the place of another such.
 */
static bool is_spent(const struct slot *slot, unsigned index)
{
    enum { LATELY = 16 };
    const struct site *site = &slot->sites[index];
    return !((slot->anchors | slot->relocks) & BIT(index)) && site->count <= 1 &&
           !has_followers(site) && slot->seq - site->last > LATELY;
}

unsigned site_search(struct slot *slot, struct site_key key)
{
    unsigned home = site_home(key);
#pragma GCC unroll PROBES
    for (unsigned probe = 1; probe < PROBES; probe++)
        if (site_matches(&slot->sites[(home + probe) % SLOT_SITES], key))
            return (home + probe) % SLOT_SITES;

    bool is_full = slot->used == UINT64_MAX;
    unsigned victim = is_full && is_spent(slot, home) ? home : least_worthy(slot, home);
    insert(slot, victim, key);
    return victim;
}
