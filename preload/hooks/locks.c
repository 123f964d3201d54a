/* Locks and wakes: the calls that programs make by the million. A worker with a backlog never
 * waits, so the lock of its queue is the only sign that it has moved on to another task. */
#include "hooks/real.h"
#include "record/sites.h"

#define NOINLINE __attribute__((noinline))

static NOINLINE void note_lock(struct site_key key)
{
    struct slot *slot = self;
    if (slot)
        site_count_lock(slot, site_find(slot, key));
}

static NOINLINE int lock_slowly(pthread_mutex_t *mutex, struct site_key key)
{
    note_lock(key);
    return REAL(pthread_mutex_lock)(mutex);
}

/* Every way out is a tail call, so that the hook needs no frame and saves no register. */
EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    struct slot *slot = self;
    struct site_key key = SITE_KEY(EVENT_LOCK, mutex);
    unsigned home = site_home(key);
    if (UNLIKELY(!slot || !site_matches(&slot->sites[home], key)))
        return lock_slowly(mutex, key);
    site_count_lock(slot, home);
    return real_pthread_mutex_lock(mutex);
}

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int failure = REAL(pthread_mutex_trylock)(mutex);
    if (!failure)
        note_lock(SITE_KEY(EVENT_LOCK, mutex));
    return failure;
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline)
{
    note_lock(SITE_KEY(EVENT_LOCK, mutex));
    return REAL(pthread_mutex_timedlock)(mutex, deadline);
}

EXPORT int mtx_lock(mtx_t *mutex)
{
    note_lock(SITE_KEY(EVENT_LOCK, mutex));
    return REAL(mtx_lock)(mutex);
}

#define SIGNAL_HOOK(name, type, broadcast)               \
    static NOINLINE int name##_unrecorded(type *condvar) \
    {                                                    \
        return REAL(name)(condvar);                      \
    }                                                    \
    EXPORT int name(type *condvar)                       \
    {                                                    \
        struct slot *slot = self;                        \
        if (UNLIKELY(!slot))                             \
            return name##_unrecorded(condvar);           \
        note_signal(slot, condvar, broadcast);           \
        return real_##name(condvar);                     \
    }

SIGNAL_HOOK(pthread_cond_signal, pthread_cond_t, 0)
SIGNAL_HOOK(pthread_cond_broadcast, pthread_cond_t, TAG_BROADCAST)
SIGNAL_HOOK(cnd_signal, cnd_t, 0)
SIGNAL_HOOK(cnd_broadcast, cnd_t, TAG_BROADCAST)

EXPORT int sem_post(sem_t *semaphore)
{
    note_post((uintptr_t)semaphore);
    return REAL(sem_post)(semaphore);
}

EXPORT int sem_trywait(sem_t *semaphore)
{
    int failure = REAL(sem_trywait)(semaphore);
    struct slot *slot = self;
    if (slot && !failure)
        site_count(slot, site_find(slot, SITE_KEY(EVENT_SEM_WAIT, semaphore)));
    return failure;
}
