/* The hot path: a thread notes in its slot each wait that it begins, and what came of it. */
#pragma once

#include "record/nested_waits.h"

enum wait_outcome {
    OUTCOME_FAILED,
    OUTCOME_SERVED,
    OUTCOME_TIMED_OUT,
    OUTCOME_SLEPT,
    OUTCOME_READ,
};

/* Returns the slot for wait_end(), or NULL. Only for the body of a hook: it takes its frame, and
 * makes the hook save every callee-saved register there, for whoever unwinds it from outside. */
INLINE struct slot *wait_begin(enum event event, uintptr_t object, bool timed)
{
    __builtin_unwind_init();
    struct slot *slot = self;
    if (UNLIKELY(!slot))
        return NULL;
    slot->calls.waits++;
    slot->wait = (struct hooked_wait){object,         FRAME(),        CALLER(),
                                      .event = event, .timed = timed, .waiting = true};
    return slot;
}

INLINE void wait_end(struct slot *slot, enum wait_outcome outcome)
{
    if (UNLIKELY(!slot))
        return;
    slot->wait.waiting = false;
    if (outcome == OUTCOME_SERVED)
        slot->calls.served++;
    else if (outcome == OUTCOME_READ)
        slot->calls.reads++;
    else if (outcome == OUTCOME_TIMED_OUT)
        slot->calls.timeouts++;
    else if (outcome == OUTCOME_SLEPT)
        slot->calls.sleeps++;
}

/* Whether a signal handler has interrupted a wait. One that longjmp() has left is marked too, but
 * as a rule has no room for the kernel's signal frame below it. */
INLINE bool wait_is_interrupted(void)
{
    enum { SIGNAL_FRAME_BYTES = 1024 };
    const struct slot *slot = self;
    return slot && UNLIKELY(slot->wait.waiting) && slot->wait.frame - FRAME() > SIGNAL_FRAME_BYTES;
}

INLINE void count_write(struct slot *slot, int fd)
{
    slot->calls.writes++;
    slot->calls.written_fd = fd;
}

/* Only for the body of a hook, like wait_begin(). */
INLINE void note_wake(enum wake_kind kind, uintptr_t object)
{
    struct slot *slot = self;
    if (!slot)
        return;
    slot->calls.wakes++;
    if (wake_is_followed(slot, object, WAKE_CALL()))
        follow_wake(object, kind, FRAME());
}
