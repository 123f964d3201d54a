/* All that the library knows of aarch64. x86_64.h says what each of these is for. */
#pragma once

#include "processor.h"

#include <stddef.h>
#include <stdint.h>

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

enum { NUMBER_OF_POLL = __NR_ppoll, NUMBER_OF_DUP = __NR_dup3 };

static inline long raw_poll(void *descriptors, long count, long timeout_ms)
{
    long timeout[] = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    return raw_syscall(NUMBER_OF_POLL, (long)descriptors, count, timeout_ms < 0 ? 0 : (long)timeout,
                       0, 0, 0);
}

static inline long raw_dup(long from, long to)
{
    return from == to ? to : raw_syscall(NUMBER_OF_DUP, from, to, 0, 0, 0, 0);
}

static inline long raw_clone(long flags, void *stack_top, void (*function)(void *), void *argument)
{
    register long x8 __asm__("x8") = __NR_clone, x0 __asm__("x0") = flags;
    register void *x1 __asm__("x1") = stack_top;
    __asm__ volatile("svc #0\n\t"
                     "cbnz x0, 1f\n\t"
                     "mov x0, %4\n\t"
                     "blr %3\n"
                     "1:"
                     : "+&r"(x0)
                     : "r"(x8), "r"(x1), "r"(function), "r"(argument)
                     : "memory");
    return x0;
}

/* Word by word where it can, so that no pointer is torn. The accesses are volatile, or the
 * compiler would make a call to memcpy() of the loop. */
static inline void raw_copy(void *to, const void *from, size_t size)
{
    typedef volatile uint64_t __attribute__((may_alias, aligned(1))) word;
    size_t done = 0;
    for (; done + sizeof(word) <= size; done += sizeof(word))
        *(word *)((char *)to + done) = *(const word *)((const char *)from + done);
    for (; done < size; done++)
        ((volatile char *)to)[done] = ((const volatile char *)from)[done];
}

#define CALL_SP() ((uintptr_t)__builtin_dwarf_cfa())

static inline uintptr_t frame_caller(uintptr_t frame)
{
    return plain_code_address(((const uintptr_t *)frame)[1]);
}

/* A frame address lies at no fixed distance from the caller's stack pointer, so it stands in. */
#define CALL_DEPTH() ((uintptr_t)__builtin_frame_address(0))

static inline uintptr_t frame_call_depth(uintptr_t frame)
{
    return frame;
}

static inline const uint64_t *frame_saved_registers(uintptr_t frame)
{
    return (const uint64_t *)frame + 2;
}

static inline uintptr_t thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

struct raw_sigaction {
    uintptr_t handler, flags, restorer, mask;
};

/* The condvar has only ever had one layout here. */
#define OLD_CONDVAR_VERSION CONDVAR_VERSION
