/* Marks the thread as waiting for as long as a real call lasts. */
#pragma once

#include "record/latch.h"
#include "record/sites.h"

enum outcome {
    OUTCOME_FAILED,
    OUTCOME_SERVED,
    OUTCOME_TIMED_OUT,
    OUTCOME_SLEPT,
};

/* Returns the slot for wait_end(), or NULL. Only for the body of a hook: it takes its frame. */
INLINE struct slot *wait_begin(enum event event, uintptr_t object, bool timed)
{
    struct slot *slot = self;
    if (UNLIKELY(!slot))
        return NULL;
    uintptr_t frame = FRAME();
    unsigned index = site_find(slot, site_key_at(event, object, frame));
    slot->wait =
        (struct current_wait){event, index, NO_SITE, timed, frame, slot->sites[index].last};
    site_count(slot, index);
    return slot;
}

INLINE void wait_end(struct slot *slot, enum outcome outcome)
{
    if (UNLIKELY(!slot))
        return;
    if (UNLIKELY(slot->relocks) && outcome == OUTCOME_SERVED)
        latch_if_saved(slot, FRAME());
    slot->moved += outcome == OUTCOME_SERVED;
    slot->timeouts += outcome == OUTCOME_TIMED_OUT;
    slot->sleeps += outcome == OUTCOME_SLEPT;
    slot->wait.event = EVENT_NONE;
    STORE(slot->seq, slot->seq + 1);
}

/* In a signal handler, the wait that the thread is in. One that longjmp() has left is marked too,
 * but as a rule has no room for the kernel's signal frame below it. */
INLINE struct current_wait wait_interrupted(void)
{
    enum { SIGNAL_FRAME_BYTES = 1024 };
    const struct slot *slot = self;
    if (slot && UNLIKELY(slot->wait.event) && slot->wait.frame - FRAME() > SIGNAL_FRAME_BYTES)
        return slot->wait;
    return (struct current_wait){0};
}

/* A condvar wait also counts on the lock of its mutex: a worker that waits there is idle. */
void wait_with_mutex(struct slot *slot, const void *condvar, const void *mutex);
void wait_with_mutex_end(struct slot *slot, bool timed_out);
