/* The facts of the processor that the library, the analyzer and the sandbox share. Each of them has
 * an x86_64.h and an aarch64.h for what only it needs. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

/* Every page is a multiple of this. What is mapped or protected needs the kernel's own size. */
enum { PAGE_BYTES = 4096 };

#if defined __x86_64__

enum {
    LARGEST_PAGE_BYTES = PAGE_BYTES,
    USER_ADDRESS_BITS = 47, /* of a program's memory */
    TAG_BITS = 0,           /* at the top of a pointer, which the processor ignores */
    SIGNATURE_BITS = 0,     /* at the top of a return address that is saved on the stack */
    SYSCALL_BYTES = 2,      /* the instruction's */
    CALLEE_SAVED_REGISTERS = 6,
    GUEST_REGISTERS = 17, /* numbered as in DWARF, the last being the program counter */
};

/* Calls that newer processors have only in another form, such as ppoll and openat. */
#define OLD_CALL(name, unused_number) SYS_##name

#elif defined __aarch64__

enum {
    LARGEST_PAGE_BYTES = 64 << 10,
    USER_ADDRESS_BITS = 48,
    TAG_BITS = 8,
    SIGNATURE_BITS = 64 - USER_ADDRESS_BITS,
    SYSCALL_BYTES = 4,
    CALLEE_SAVED_REGISTERS = 10,
    GUEST_REGISTERS = 33,
};

#define OLD_CALL(name, unused_number) (unused_number)

#else
#error "poolwatch runs on x86-64 and aarch64"
#endif

enum {
    OLD_EPOLL_WAIT = OLD_CALL(epoll_wait, 0x7f00),
    OLD_OPEN = OLD_CALL(open, 0x7f01),
    OLD_PAUSE = OLD_CALL(pause, 0x7f02),
    OLD_PIPE = OLD_CALL(pipe, 0x7f03),
    OLD_POLL = OLD_CALL(poll, 0x7f04),
    OLD_SELECT = OLD_CALL(select, 0x7f05),
    OLD_TIME = OLD_CALL(time, 0x7f06),
};

static inline uint64_t plain_address(uint64_t pointer)
{
    return pointer & UINT64_MAX >> TAG_BITS;
}

static inline uint64_t plain_code_address(uint64_t return_address)
{
    return return_address & UINT64_MAX >> SIGNATURE_BITS;
}
