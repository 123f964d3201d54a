/* Waits for other threads: condvars, semaphores, barriers and joins. */
#include "hooks/wait_hook.h"

/* A waiter takes a ticket from the first word of glibc's condvar, and gives up the mutex. */
INLINE void rewind_condvar_wait(void *condvar, uint64_t ticket, void *mutex)
{
    struct __pthread_mutex_s *lock = mutex;
    *(uint64_t *)condvar = ticket;
    lock->__owner = (int)SYSCALL(gettid);
    lock->__lock = lock->__owner;
    lock->__count = 1;
}

#define WAIT_ON_CONDVAR(call, timed, expiry)                                            \
    uint64_t ticket = __atomic_load_n((uint64_t *)condvar, __ATOMIC_RELAXED);           \
    WOKEN_WAIT_IN(RESTARTABLE_AFTER(rewind_condvar_wait(condvar, ticket, mutex), call), \
                  EVENT_COND_WAIT, condvar, condvar, timed,                             \
                  (timed) && result == (expiry) ? OUTCOME_TIMED_OUT : OUTCOME_SERVED)

EXPORT int pthread_cond_wait(pthread_cond_t *condvar, pthread_mutex_t *mutex)
{
    WAIT_ON_CONDVAR(REAL(pthread_cond_wait)(condvar, mutex), false, ETIMEDOUT);
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *condvar, pthread_mutex_t *mutex,
                                  const struct timespec *deadline)
{
    WAIT_ON_CONDVAR(REAL(pthread_cond_timedwait)(condvar, mutex, deadline), true, ETIMEDOUT);
}

SINCE_LIBPTHREAD(pthread_cond_clockwait, "2.30");
EXPORT int pthread_cond_clockwait(pthread_cond_t *condvar, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *deadline)
{
    WAIT_ON_CONDVAR(REAL(pthread_cond_clockwait)(condvar, mutex, clock, deadline), true, ETIMEDOUT);
}

EXPORT int cnd_wait(cnd_t *condvar, mtx_t *mutex)
{
    WAIT_ON_CONDVAR(REAL(cnd_wait)(condvar, mutex), false, thrd_timedout);
}

EXPORT int cnd_timedwait(cnd_t *condvar, mtx_t *mutex, const struct timespec *deadline)
{
    WAIT_ON_CONDVAR(REAL(cnd_timedwait)(condvar, mutex, deadline), true, thrd_timedout);
}

#define WAIT_ON_SEMAPHORE(call, timed)                                            \
    WOKEN_WAIT_IN(RESTARTABLE(call), EVENT_SEM_WAIT, semaphore, semaphore, timed, \
                  outcome_by_errno(result == 0))

EXPORT int sem_wait(sem_t *semaphore)
{
    WAIT_ON_SEMAPHORE(REAL(sem_wait)(semaphore), false);
}

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *deadline)
{
    WAIT_ON_SEMAPHORE(REAL(sem_timedwait)(semaphore, deadline), true);
}

SINCE_LIBPTHREAD(sem_clockwait, "2.30");
EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
    WAIT_ON_SEMAPHORE(REAL(sem_clockwait)(semaphore, clock, deadline), true);
}

EXPORT int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    WAIT_IN(REAL(pthread_barrier_wait)(barrier), EVENT_BARRIER, barrier, false, OUTCOME_SERVED);
}

EXPORT int pthread_join(pthread_t thread, void **value)
{
    WAIT_IN(REAL(pthread_join)(thread, value), EVENT_JOIN, 0, false, OUTCOME_SERVED);
}

EXPORT int thrd_join(thrd_t thread, int *value)
{
    WAIT_IN(REAL(thrd_join)(thread, value), EVENT_JOIN, 0, false, OUTCOME_SERVED);
}
