/* All that the library knows of x86-64. */
#pragma once

#include "processor.h"

#include <stddef.h>
#include <stdint.h>

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Newer processors have only ppoll and dup3, which a filter that was written for this one may lack.
 */
enum { NUMBER_OF_POLL = __NR_poll, NUMBER_OF_DUP = __NR_dup2 };

static inline long raw_poll(void *descriptors, long count, long timeout_ms)
{
    return raw_syscall(NUMBER_OF_POLL, (long)descriptors, count, timeout_ms, 0, 0, 0);
}

static inline long raw_dup(long from, long to)
{
    return raw_syscall(NUMBER_OF_DUP, from, to, 0, 0, 0, 0);
}

/* The child runs `function`, which must not return, on the stack that ends at `stack_top`. */
static inline long raw_clone(long flags, void *stack_top, void (*function)(void *), void *argument)
{
    long result = __NR_clone;
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jnz 1f\n\t"
                     "mov %%rdx, %%rdi\n\t"
                     "call *%%rbx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(flags), "S"(stack_top), "d"(argument), "b"(function)
                     : "rcx", "r11", "memory");
    return result;
}

/* memcpy(), unseen by sanitizers, to which a whole stack is an overflow and a slot a race. */
static inline void raw_copy(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* The stack pointer before the current function was called. Unlike its frame address, this costs
 * no frame pointer. */
#define CALL_SP() ((uintptr_t)__builtin_dwarf_cfa())

/* A frame address points at the saved frame pointer, with the return address above it. */
static inline uintptr_t frame_caller(uintptr_t frame)
{
    return ((const uintptr_t *)frame)[1];
}

/* Tells calls from one place apart by their depth. The function gives the same from a frame. */
#define CALL_DEPTH() CALL_SP()

static inline uintptr_t frame_call_depth(uintptr_t frame)
{
    return frame + 2 * sizeof(uintptr_t);
}

/* With __builtin_unwind_init(), the callee-saved registers lie side by side, up to the frame. */
static inline const uint64_t *frame_saved_registers(uintptr_t frame)
{
    return (const uint64_t *)frame - 5;
}

static inline uintptr_t thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

struct raw_sigaction {
    uintptr_t handler, flags, restorer, mask;
};

/* The version of the condvar calls before their layout changed. */
#define OLD_CONDVAR_VERSION "GLIBC_2.2.5"
