#include "threads/glibc.h"

#include "threads/syscalls.h"

#include <linux/futex.h>
#include <pthread.h>

enum {
    MUTEX_CONTENDED = 2,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS_PRIORITY = 32,
    MUTEX_PROTECTS_PRIORITY = 64,
    MUTEX_KIND_LIMIT = 1024,
    MUTEX_CEILING_SHIFT = 19,
    RWLOCK_WRITER_HOLDS = 3, /* write phase, and write-locked */
    MAX_TID = 1 << 22,
};

static bool mutex_is_held(const struct __pthread_mutex_s *mutex)
{
    unsigned word = (unsigned)mutex->__lock;
    if (mutex->__kind < 0 || mutex->__kind >= MUTEX_KIND_LIMIT || mutex->__owner <= 0 ||
        mutex->__owner > MAX_TID || mutex->__nusers == 0 || mutex->__nusers > MAX_TID)
        return false;
    if (mutex->__kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY))
        return (word & FUTEX_TID_MASK) == (unsigned)mutex->__owner;
    if (mutex->__kind & MUTEX_PROTECTS_PRIORITY)
        word &= (1U << MUTEX_CEILING_SHIFT) - 1;
    return word == MUTEX_CONTENDED && !mutex->__list.__next;
}

static pid_t mutex_owner(struct target *target, uint64_t address)
{
    struct __pthread_mutex_s mutex;
    return target_read(target, address, &mutex, sizeof mutex) && mutex_is_held(&mutex)
               ? mutex.__owner
               : 0;
}

static pid_t rwlock_writer(struct target *target, uint64_t address)
{
    struct __pthread_rwlock_arch_t lock;
    bool held = target_read(target, address, &lock, sizeof lock) &&
                (lock.__readers & RWLOCK_WRITER_HOLDS) == RWLOCK_WRITER_HOLDS &&
                (lock.__wrphase_futex | 2) == 3 && (lock.__writers_futex | 2) == 3 &&
                !lock.__pad3 && !lock.__pad4;
    return held ? lock.__cur_writer : 0;
}

/* Readers and writers sleep on the two halves of one aligned word. */
static uint64_t rwlock_around(uint64_t futex)
{
    return (futex & ~(uint64_t)(_Alignof(pthread_rwlock_t) - 1)) -
           offsetof(struct __pthread_rwlock_arch_t, __wrphase_futex);
}

pid_t glibc_lock_owner(struct target *target, const struct thread *waiter)
{
    struct futex_call futex;
    bool in_futex = syscall_futex(target, waiter, &futex);
    /* Semaphores, condition variables and futures sleep on less: spare them the reads. */
    bool inherits = in_futex && (futex.command == FUTEX_LOCK_PI || futex.command == FUTEX_LOCK_PI2);
    if (in_futex ? futex.expected < MUTEX_CONTENDED && !inherits : waiter->wait.kind != WAIT_LOCK)
        return 0;
    uint64_t address = in_futex ? futex.address : waiter->wait.object;
    pid_t owner = mutex_owner(target, address);
    return owner ? owner : rwlock_writer(target, in_futex ? rwlock_around(address) : address);
}

/* A joiner sleeps on the word that holds the other's tid, which the kernel clears at its exit. */
struct thread *glibc_join_target(struct look_context *look, const struct thread *waiter)
{
    struct futex_call futex;
    uint32_t word;
    if (!syscall_futex(look->target, waiter, &futex) || !futex.shared || futex.expected > MAX_TID ||
        (pid_t)futex.expected == waiter->inner_tid)
        return NULL;
    struct thread *joined = snapshot_thread(look->snapshot, (pid_t)futex.expected);
    bool confirmed = joined && target_read(look->target, futex.address, &word, sizeof word) &&
                     word == futex.expected && !glibc_lock_owner(look->target, waiter);
    return confirmed ? joined : NULL;
}

static bool waits_on_semaphore(struct target *target, const struct thread *waiter)
{
    struct futex_call futex;
    struct {
        uint32_t value, waiters, shared;
    } semaphore;
    return syscall_futex(target, waiter, &futex) && futex.command == FUTEX_WAIT_BITSET &&
           futex.expected == 0 && futex.address % sizeof(uint64_t) == 0 &&
           target_read(target, futex.address, &semaphore, sizeof semaphore) &&
           semaphore.value == 0 && semaphore.waiters > 0 && semaphore.waiters <= MAX_TID &&
           semaphore.shared == (futex.shared ? FUTEX_PRIVATE_FLAG : 0);
}

enum wait_kind glibc_wait_kind(struct look_context *look, const struct thread *waiter)
{
    if (glibc_lock_owner(look->target, waiter))
        return WAIT_LOCK;
    if (glibc_join_target(look, waiter))
        return WAIT_JOIN;
    return waits_on_semaphore(look->target, waiter) ? WAIT_SEMAPHORE : WAIT_NONE;
}
