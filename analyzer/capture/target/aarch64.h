/* The registers and conventions of aarch64. x86_64.h says what each of these is for. */
#pragma once

#define MACHINE_NAME "aarch64"
#define VDSO_PREFIX "__kernel_"
enum { MACHINE_ELF = EM_AARCH64, RED_ZONE_BYTES = 0, LONGEST_CALL = 4 };
enum { SYSCALL_FUNCTION_BYTES = 12 };

enum { READS_DOTNET = false, READS_GO = true, READS_JVM = true, READS_PYTHON = true };
enum { READS_SCRIPTS = true };

/* x0 to x30, and then these. */
enum {
    REGISTER_RESULT = 0,
    REGISTER_SYSCALL = 8,
    REGISTER_FP = 29,
    REGISTER_RETURN = 30,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT,
};
#define REGISTERS_KEPT_BY_CALLS (UINT64_C(0x7ff) << 19 | UINT64_C(3) << REGISTER_SP)

#define ARGUMENT_REGISTERS \
    {                      \
        0, 1, 2, 3, 4, 5   \
    }

enum { SIGNAL_REGISTERS_AT = 312 };

/* The start of the kernel's pt_regs, and the one register that it keeps elsewhere. */
typedef struct {
    struct user_regs_struct user;
    uint64_t first_argument;
    int32_t syscall;
    uint64_t thread_pointer;
} saved_registers;

enum { KERNEL_SAVED_BYTES = offsetof(saved_registers, thread_pointer) };
#define KERNEL_THREAD_POINTER "thread.uw.tp_value"
enum { NOTE_OF_THREAD_POINTER = NT_ARM_TLS };

/* A stop fails some calls with EINTR, and that result takes the place of their first argument. */
enum { STOPS_ARE_HARMLESS = false };

static inline uint64_t *thread_pointer(saved_registers *saved)
{
    return &saved->thread_pointer;
}

enum { GLIBC_TID_OFFSET = 0xd0, GLIBC_ROBUST_LIST_OFFSET = 0xe0 };
enum { GLIBC_DESCRIPTOR_ALIGNMENT = 16, GLIBC_STORAGE_IS_ABOVE = true };

/* It holds no pointer to itself, but its list of robust mutexes does while that is empty. The next
 * word tells the kernel where a mutex has its futex. */
enum { GLIBC_MARK_WORDS = GLIBC_ROBUST_LIST_OFFSET / WORD_BYTES + 2 };

static inline bool is_glibc_descriptor(const uint64_t words[static GLIBC_MARK_WORDS], uint64_t self)
{
    enum { FUTEX_FROM_LINK = -32 };
    return words[GLIBC_MARK_WORDS - 2] == self + GLIBC_ROBUST_LIST_OFFSET &&
           (int64_t)words[GLIBC_MARK_WORDS - 1] == FUTEX_FROM_LINK;
}

static inline bool is_import_relocation(uint32_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
}
