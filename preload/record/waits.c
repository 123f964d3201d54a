#include "record/waits.h"

#include <sys/param.h>

static unsigned latest_lock_of(const struct slot *slot, const void *mutex)
{
    uint64_t subject = site_key(EVENT_LOCK, (uintptr_t)mutex, 0, 0).subject;
    unsigned latest = recent_lock(slot, 0);
    if (latest != NO_SITE && slot->sites[latest].subject == subject)
        return latest;
    latest = NO_SITE;
    for (uint64_t used = slot->used; used; used &= used - 1) {
        unsigned index = __builtin_ctzll(used);
        const struct site *site = &slot->sites[index];
        if (site->subject == subject &&
            (latest == NO_SITE || site->last > slot->sites[latest].last))
            latest = index;
    }
    return latest;
}

void wait_with_mutex(struct slot *slot, const void *condvar, const void *mutex)
{
    unsigned index = latest_lock_of(slot, mutex);
    struct site *lock = &slot->sites[index];
    slot->wait.lock_site = index;
    lock->waited = (object_tag)(uintptr_t)condvar;
    if (slot->waited_lock != lock->last) {
        slot->waited_lock = lock->last;
        slot->waited_in_vain = false;
        lock->waits++;
    }
    if (slot->waited_in_vain) {
        slot->waited_in_vain = false;
        lock->fruitless--;
    }
    /* The wait takes the mutex again, so a signal after it still follows that lock. */
    spend_recent_locks(slot);
    slot->recent = slot->recent << 8 | index;
}

void wait_with_mutex_end(struct slot *slot, bool timed_out)
{
    if (timed_out) {
        slot->waited_in_vain = true;
        slot->sites[MIN(slot->wait.lock_site, NO_SITE)].fruitless++;
    }
}
