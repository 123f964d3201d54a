#include "hooks/wait_hook.h"

#define SLEEP_IN(call) WAIT_IN(call, EVENT_SLEEP, 0, true, OUTCOME_SLEPT)

EXPORT unsigned sleep(unsigned seconds)
{
    SLEEP_IN(REAL(sleep)(seconds));
}

EXPORT int usleep(useconds_t microseconds)
{
    SLEEP_IN(REAL(usleep)(microseconds));
}

EXPORT int nanosleep(const struct timespec *time, struct timespec *left)
{
    SLEEP_IN(REAL(nanosleep)(time, left));
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left)
{
    SLEEP_IN(REAL(clock_nanosleep)(clock, flags, time, left));
}

EXPORT int thrd_sleep(const struct timespec *time, struct timespec *left)
{
    SLEEP_IN(REAL(thrd_sleep)(time, left));
}
