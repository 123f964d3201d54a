/* All that the analyzer knows of the processor: its registers, and a few instructions. */
#pragma once

#include "facts/snapshot.h"
#include "processor.h"

#include <elf.h>
#include <libunwind-x86_64.h>
#include <string.h>
#include <sys/user.h>

#define MACHINE_NAME "x86-64"
enum { MACHINE_ELF = EM_X86_64, WORD_BYTES = 8, RED_ZONE_BYTES = 128 };

/* Numbered as in DWARF and libunwind. */
enum {
    REGISTER_RESULT = UNW_X86_64_RAX,
    REGISTER_FP = UNW_X86_64_RBP,
    REGISTER_SP = UNW_X86_64_RSP,
    REGISTER_PC = UNW_X86_64_RIP,
    REGISTER_COUNT,
    REGISTERS_ALL = (1 << REGISTER_COUNT) - 1,
    REGISTERS_KEPT_BY_CALLS = 1 << UNW_X86_64_RBX | 1 << REGISTER_FP | 1 << REGISTER_SP |
                              0xf << UNW_X86_64_R12 | 1 << REGISTER_PC,
};

/* That hold the arguments of a function, in order. */
#define ARGUMENT_REGISTERS                                                             \
    {                                                                                  \
        UNW_X86_64_RDI, UNW_X86_64_RSI, UNW_X86_64_RDX, UNW_X86_64_RCX, UNW_X86_64_R8, \
            UNW_X86_64_R9                                                              \
    }

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint32_t known; /* a bit for each */
};

static inline bool registers_have(const struct registers *registers, int number)
{
    return number >= 0 && number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

/* What a frame pointer points at. The caller's stack pointer is the address after it. */
struct frame_link {
    uint64_t caller_fp, return_address;
};

/* Their pc lies inside the call. */
struct registers registers_of_caller(uint64_t fp, struct frame_link link);
struct registers registers_from_kernel(const struct user_regs_struct *saved);
/* Of a thread that a signal or a debugger has interrupted. */
struct kernel_state kernel_state_from_registers(const struct user_regs_struct *saved);

/* Makes a call that a stop has failed with EINTR start over. False if there is none. */
bool restart_if_interrupted(struct user_regs_struct *saved);
/* Sets the registers of a thread that waits in a system call so that it makes `number` anew. */
void rewind_to_syscall(struct registers *registers, long number);

/* The code of a function of up to three arguments that only makes that system call. */
enum { SYSCALL_FUNCTION_BYTES = 8 };
void write_syscall_function(uint8_t code[static SYSCALL_FUNCTION_BYTES], long number);

/* Sets registers as if the thread had just called `function`, with up to six arguments. Returns
 * where the return address belongs. */
uint64_t set_up_call(uint64_t registers[static REGISTER_COUNT], uint64_t function,
                     const uint64_t *arguments, size_t count);

/* Where glibc keeps a thread's pthread_t, id and robust mutexes, from the thread pointer on. */
enum { GLIBC_SELF_OFFSET = 0x10, GLIBC_TID_OFFSET = 0x2d0, GLIBC_ROBUST_LIST_OFFSET = 0x2e0 };

/* The kernel saves so much of a user_regs_struct when a thread enters it, and has the thread
 * pointer in this member of the thread's task_struct. */
enum { KERNEL_SAVED_BYTES = offsetof(struct user_regs_struct, fs_base) };
#define KERNEL_THREAD_POINTER "thread.fsbase"

static inline uint64_t thread_pointer(const struct user_regs_struct *saved)
{
    return saved->fs_base;
}

static inline bool is_import_relocation(uint32_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
}

/* Machine code or other bytes of a target, and the address of the first. */
struct code {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

static inline bool code_read(struct code code, uint64_t address, void *bytes, size_t size)
{
    uint64_t offset = address - code.address;
    if (offset >= code.size || size > code.size - offset)
        return false;
    memcpy(bytes, code.bytes + offset, size);
    return true;
}

/* x86_64_code.c */

enum branch_kind {
    BRANCH_NONE,
    BRANCH_DIRECT, /* to `operand` */
    BRANCH_SLOT,   /* to the address stored at `operand` */
};

struct branch {
    enum branch_kind kind;
    uint64_t operand;
};

enum { LONGEST_CALL = 7 };

/* Instructions cannot be decoded backwards with certainty, so `code` may seem to end in both. */
struct branch decode_fixed_call(struct code code);
bool ends_in_computed_call(struct code code);

/* Moves past one instruction. Says where it leads if it is a jump to a fixed place, conditional or
 * not. */
struct branch take_jump(struct code *code);
/* A call leads to base + index * scale + offset, or to the address stored there. */
struct call_operand {
    int base, index; /* register numbers, or -1 */
    int scale;
    int64_t offset;
    bool through_memory;
};

/* Moves past one instruction. False if it is no call. */
bool take_call(struct code *code, struct call_operand *call);
/* Whether anything that a function may run after `address` looks like a jump to before it. */
bool may_jump_back(struct code function, uint64_t address);
/* The slot that a linker's stub jumps through, or 0 if `code` is no stub. */
uint64_t decode_stub(struct code code);
bool is_signal_return(struct code code);

/* How far a function that keeps a frame pointer moves the stack pointer below it. */
struct frame_shape {
    uint32_t fixed_bytes; /* at least */
    bool grows;           /* by alloca or a variable-length array */
};

struct frame_shape decode_frame_shape(struct code function);

/* What a function does to the stack from some instruction on, until it returns. That stands in for
 * unwind rules where there are none. Places are in bytes above the stack pointer. */
struct epilogue {
    int32_t return_at;
    int32_t saved_at[REGISTER_COUNT];
    uint32_t restored; /* a bit for each register that has a place in `saved_at` */
};

/* `address` lies at an instruction, or inside a call or system call. `segment` is all the code that
 * jumps may lead to. False if no way to a return is found. */
bool decode_epilogue(struct code segment, uint64_t address, bool in_call,
                     struct epilogue *epilogue);
