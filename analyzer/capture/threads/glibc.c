#include "capture/threads/glibc.h"

#include "base/macros.h"
#include "capture/target/raw.h"
#include "capture/threads/syscalls.h"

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

/* The first descriptor in the page, or 0; and its thread's id. */
static uint64_t descriptor_in_page(struct target *target, uint64_t page, pid_t *inner_tid)
{
    /* What marks it may reach into the next page, unless its alignment rules that out. */
    enum { STEP_WORDS = GLIBC_DESCRIPTOR_ALIGNMENT / WORD_BYTES };
    enum { MORE_WORDS = MAX(GLIBC_MARK_WORDS - STEP_WORDS, 0) };
    uint64_t words[PAGE_BYTES / WORD_BYTES + MORE_WORDS];
    size_t count = target_read_some(target, page, words, sizeof words) / WORD_BYTES;
    for (size_t i = 0; i + GLIBC_MARK_WORDS <= count; i += STEP_WORDS) {
        uint64_t self = page + i * WORD_BYTES;
        if (is_glibc_descriptor(words + i, self) &&
            target_read(target, self + GLIBC_TID_OFFSET, inner_tid, sizeof *inner_tid))
            return self;
    }
    return 0;
}

/* Where storage lies above the descriptor, the thread pointer is between the two, and each release
 * has a descriptor of another size. It points at the address of a table whose third word is where
 * the storage begins. */
uint64_t glibc_thread_pointer(struct target *target, uint64_t descriptor)
{
    enum { HEADER_WORDS = 2, LEAST_WORDS = 0x600 / WORD_BYTES };
    uint64_t words[GLIBC_DESCRIPTOR_BYTES / WORD_BYTES];
    size_t count = target_read_some(target, descriptor, words, sizeof words) / WORD_BYTES;
    if (count < GLIBC_MARK_WORDS || !is_glibc_descriptor(words, descriptor))
        return 0;
    if (!GLIBC_STORAGE_IS_ABOVE)
        return descriptor;
    for (size_t i = LEAST_WORDS; i + HEADER_WORDS <= count; i += HEADER_WORDS) {
        uint64_t pointer = descriptor + i * WORD_BYTES, storage;
        if (words[i] && !words[i + 1] &&
            target_read(target, words[i] + 2 * sizeof storage, &storage, sizeof storage) &&
            storage > pointer && storage - pointer <= PAGE_BYTES)
            return pointer;
    }
    return 0;
}

uint64_t glibc_thread_above(struct target *target, uint64_t address, pid_t inner_tid)
{
    enum { LARGEST_THREAD_STORAGE = 1 << 20 };
    const struct mapping *stack = memory_map_find(target_memory_map(target, false), address);
    uint64_t end = stack ? MIN(stack->end, address + LARGEST_THREAD_STORAGE) : 0;
    for (uint64_t page = address - address % PAGE_BYTES; page < end; page += PAGE_BYTES) {
        pid_t owner;
        uint64_t self = descriptor_in_page(target, page, &owner);
        if (self)
            return owner == inner_tid ? self : 0;
    }
    return 0;
}

uint64_t glibc_find_thread(struct target *target, pid_t inner_tid)
{
    const struct memory_map *map = target_memory_map(target, false);
    FOR_EACH(mapping, map->mappings, map->count) {
        pid_t owner;
        bool may_be_stack = !*mapping->path && mapping->end - mapping->start >= SMALLEST_STACK;
        uint64_t reach = GLIBC_STORAGE_IS_ABOVE ? SMALLEST_STACK : PAGE_BYTES;
        for (uint64_t back = PAGE_BYTES; may_be_stack && back <= reach; back += PAGE_BYTES) {
            uint64_t self = descriptor_in_page(target, mapping->end - back, &owner);
            if (self && owner == inner_tid)
                return self;
        }
    }
    return 0;
}

/* A joiner sleeps on a word in the other's descriptor, which the kernel clears at its exit. That
 * was its tid until glibc 2.43, and is now a state whose value could be mistaken for one. */
struct thread *glibc_join_target(struct look_context *look, const struct thread *waiter)
{
    struct futex_call futex;
    if (!syscall_futex(look->target, waiter, &futex) || !futex.shared || !futex.expected ||
        futex.expected > MAX_TID)
        return NULL;
    uint64_t first = futex.address - GLIBC_DESCRIPTOR_BYTES;
    for (uint64_t page = first - first % PAGE_BYTES; page <= futex.address; page += PAGE_BYTES) {
        pid_t owner;
        uint64_t self = descriptor_in_page(look->target, page, &owner);
        if (self && futex.address - self < GLIBC_DESCRIPTOR_BYTES && owner != waiter->inner_tid)
            return snapshot_thread(look->snapshot, owner);
    }
    return NULL;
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
