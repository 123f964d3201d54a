/* Wakes, which programs make by the million. Every way out of these hooks is a tail call, so that
 * they need no frame and save no register. */
#include "hooks/real.h"
#include "record/waits.h"

#define WAKE_HOOK(name, type)                                            \
    static __attribute__((noinline)) int name##_unrecorded(type *object) \
    {                                                                    \
        return REAL(name)(object);                                       \
    }                                                                    \
    EXPORT int name(type *object)                                        \
    {                                                                    \
        if (UNLIKELY(!self))                                             \
            return name##_unrecorded(object);                            \
        count_wake();                                                    \
        return real_##name(object);                                      \
    }

WAKE_HOOK(pthread_cond_signal, pthread_cond_t)
WAKE_HOOK(pthread_cond_broadcast, pthread_cond_t)
WAKE_HOOK(cnd_signal, cnd_t)
WAKE_HOOK(cnd_broadcast, cnd_t)
WAKE_HOOK(sem_post, sem_t)
