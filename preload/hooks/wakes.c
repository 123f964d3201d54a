/* Wakes, which programs make by the million. Every way out of these hooks is a tail call, so that
 * they need no frame and save no register. */
#include "hooks/real.h"
#include "record/waits.h"

#define WAKE_HOOK(name, type, kind)                                                    \
    static __attribute__((noinline)) int name##_slowly(type *object)                   \
    {                                                                                  \
        note_wake(kind, (uintptr_t)object);                                            \
        return REAL(name)(object);                                                     \
    }                                                                                  \
    EXPORT int name(type *object)                                                      \
    {                                                                                  \
        struct slot *slot = self;                                                      \
        if (UNLIKELY(!slot) || wake_is_followed(slot, (uintptr_t)object, WAKE_CALL())) \
            return name##_slowly(object);                                              \
        slot->calls.wakes++;                                                           \
        return real_##name(object);                                                    \
    }

WAKE_HOOK(pthread_cond_signal, pthread_cond_t, WAKE_SIGNAL)
WAKE_HOOK(pthread_cond_broadcast, pthread_cond_t, WAKE_SIGNAL)
WAKE_HOOK(cnd_signal, cnd_t, WAKE_SIGNAL)
WAKE_HOOK(cnd_broadcast, cnd_t, WAKE_SIGNAL)
WAKE_HOOK(sem_post, sem_t, WAKE_POST)
