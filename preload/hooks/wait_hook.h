#pragma once

#include "hooks/real.h"
#include "record/waits.h"

#include <errno.h>

/* The body of a hook around a call that may wait. `outcome` is an expression of `result`. */
#define WAIT_IN(call, event, object, timed, outcome)                   \
    struct slot *slot = wait_begin(event, (uintptr_t)(object), timed); \
    __auto_type result = call;                                         \
    wait_end(slot, outcome);                                           \
    return result

/* For calls that return -1 and set errno. */
INLINE enum outcome outcome_by_errno(bool served)
{
    return served ? OUTCOME_SERVED : errno == ETIMEDOUT ? OUTCOME_TIMED_OUT : OUTCOME_FAILED;
}
