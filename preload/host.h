/* Rules for code that runs inside a host.
 *
 * - It decides nothing, starts no thread, installs no signal handler and keeps no descriptor.
 * - A hook may run in a signal handler, in an allocator, or before any constructor. So hooks take
 *   no lock, allocate nothing, and leave errno as the real call left it.
 * - System calls are raw: libc's are cancellation points, are hooked by us, and upset sanitizers.
 * - Nothing read from the record is trusted as a pointer or an index: the watcher can write there.
 * - When anything fails, the host goes on unwatched. */
#pragma once

#ifdef __aarch64__
#include "record/aarch64.h"
#else
#include "record/x86_64.h"
#endif

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden"))) /* so that an extern needs no GOT */
#define INLINE static inline __attribute__((always_inline))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* SYSCALL(close, fd) returns -errno on failure. */
#define SYSCALL(name, ...) SYSCALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
    raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* These describe the call of the exported function that they are used in, or inlined into. */
#define CALLER() ((uintptr_t)__builtin_return_address(0))
#define FRAME() ((uintptr_t)__builtin_frame_address(0))

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define INCREMENT(variable) __atomic_add_fetch(&(variable), 1, __ATOMIC_RELAXED)
#define CLAIM(variable, from, to) __sync_bool_compare_and_swap(&(variable), from, to)

/* The pointer, which is looked up at its first use. */
#define LAZILY(pointer, lookup)   \
    ({                            \
        if (UNLIKELY(!(pointer))) \
            (pointer) = (lookup); \
        pointer;                  \
    })

/* An index into a table whose size is a power of two. */
INLINE unsigned spread(uint64_t key, unsigned size)
{
    return (uint32_t)(key * 0x9e3779b1U) >> (32 - __builtin_ctz(size));
}

/* Returns the mask that it replaces. */
static inline uint64_t set_signal_mask(uint64_t mask)
{
    uint64_t old = 0;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
    return old;
}

static inline uint64_t block_signals(void)
{
    return set_signal_mask(UINT64_MAX);
}

/* strtoul() needs the locale, which a hook that runs before libc's start-up does not have. */
static inline unsigned long parse_number(const char *text)
{
    unsigned long value = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        value = value * 10 + (*text - '0');
    return value;
}
