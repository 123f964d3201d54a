#pragma once

#include "hooks/real.h"
#include "record/waits.h"

#include <errno.h>

/* Makes the call, and leaves in `slot` a point from which a copy of the thread can make it again.
 * That is how the watcher learns the thread's registers without stopping it. `rewind` runs only in
 * the copy, to undo what the call did before it began to wait. */
#define RESTARTABLE_AFTER(rewind, call)                                       \
    ({                                                                        \
        void *restart[5];                                                     \
        if (slot)                                                             \
            slot->wait.restart_depth = slot->wait.frame - (uintptr_t)restart; \
        if (__builtin_setjmp(restart))                                        \
            rewind;                                                           \
        call;                                                                 \
    })
#define RESTARTABLE(call) RESTARTABLE_AFTER(__asm__ volatile(""), call)

/* The body of a hook around a call that may wait. `outcome` is an expression of `result`. */
#define WAIT_IN(call, event, object, timed, outcome)                   \
    struct slot *slot = wait_begin(event, (uintptr_t)(object), timed); \
    __auto_type result = RESTARTABLE(call);                            \
    wait_end(slot, outcome);                                           \
    return result

/* The same, for a wait that another thread ends by waking `wake_object`, unless that is 0. It is
 * for the caller to make `call` restartable. */
#define WOKEN_WAIT_IN(call, event, object, wake_object, timed, ending)                        \
    uintptr_t woken_by = (uintptr_t)(wake_object);                                            \
    struct slot *slot = wait_begin(event, (uintptr_t)(object), timed);                        \
    if (slot && woken_by && wait_begin_is_followed(woken_by))                                 \
        follow_wait_begin(woken_by, FRAME());                                                 \
    __auto_type result = call;                                                                \
    enum wait_outcome ended = ending;                                                         \
    wait_end(slot, ended);                                                                    \
    if (slot && woken_by && wait_end_is_followed(woken_by))                                   \
        follow_wait_end(woken_by, ended == OUTCOME_SERVED || ended == OUTCOME_READ, FRAME()); \
    return result

/* For calls that return -1 and set errno. */
INLINE enum wait_outcome outcome_by_errno(bool served)
{
    return served ? OUTCOME_SERVED : errno == ETIMEDOUT ? OUTCOME_TIMED_OUT : OUTCOME_FAILED;
}
