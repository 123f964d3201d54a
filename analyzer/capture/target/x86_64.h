/* The registers and conventions of x86-64. Include architecture.h instead. */
#pragma once

#include <libunwind-x86_64.h>

#define MACHINE_NAME "x86-64"
#define VDSO_PREFIX "__vdso_"
enum { MACHINE_ELF = EM_X86_64, RED_ZONE_BYTES = 128, LONGEST_CALL = 7 };
enum { SYSCALL_FUNCTION_BYTES = 8 };

/* The runtimes whose readers have been tried on this processor. The others are not read. */
enum { READS_DOTNET = true, READS_GO = true, READS_JVM = true, READS_PYTHON = true };
enum { READS_SCRIPTS = true };

/* Numbered as in DWARF and libunwind. */
enum {
    REGISTER_RESULT = UNW_X86_64_RAX,
    REGISTER_SYSCALL = UNW_X86_64_RAX, /* holds the number of the call */
    REGISTER_FP = UNW_X86_64_RBP,
    REGISTER_SP = UNW_X86_64_RSP,
    REGISTER_RETURN = UNW_X86_64_RIP, /* under which unwind rules give the return address */
    REGISTER_PC = UNW_X86_64_RIP,
    REGISTER_COUNT,
    REGISTERS_KEPT_BY_CALLS = 1 << UNW_X86_64_RBX | 1 << REGISTER_FP | 1 << REGISTER_SP |
                              0xf << UNW_X86_64_R12 | 1 << REGISTER_PC,
};

/* That hold the arguments of a function, in order. */
#define ARGUMENT_REGISTERS                                                             \
    {                                                                                  \
        UNW_X86_64_RDI, UNW_X86_64_RSI, UNW_X86_64_RDX, UNW_X86_64_RCX, UNW_X86_64_R8, \
            UNW_X86_64_R9                                                              \
    }

/* Where a signal's frame has the registers, in DWARF's order; or 0 if unwind rules tell. */
enum { SIGNAL_REGISTERS_AT = 0 };

/* The kernel saves so much of these when a thread enters it, and has the thread pointer in this
 * member of the thread's task_struct. */
typedef struct user_regs_struct saved_registers;
enum { KERNEL_SAVED_BYTES = offsetof(saved_registers, fs_base) };
#define KERNEL_THREAD_POINTER "thread.fsbase"
enum { NOTE_OF_THREAD_POINTER = 0 }; /* in a core file, if it is not among the registers */

/* Whether a thread that was stopped in a system call can always be made to go on with it. */
enum { STOPS_ARE_HARMLESS = true };

static inline uint64_t *thread_pointer(saved_registers *saved)
{
    return (uint64_t *)&saved->fs_base;
}

/* glibc's descriptor of a thread, which a pthread_t points at, has its id and its robust mutexes
 * here. Thread-local storage lies below it, and the thread pointer is its address. */
enum { GLIBC_TID_OFFSET = 0x2d0, GLIBC_ROBUST_LIST_OFFSET = 0x2e0 };
enum { GLIBC_DESCRIPTOR_ALIGNMENT = 64, GLIBC_STORAGE_IS_ABOVE = false, GLIBC_MARK_WORDS = 3 };

static inline bool is_glibc_descriptor(const uint64_t words[static GLIBC_MARK_WORDS], uint64_t self)
{
    return words[0] == self && words[2] == self;
}

static inline bool is_import_relocation(uint32_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}
