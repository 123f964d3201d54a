/* All that the analyzer knows of the processor: its registers, and a few instructions. A port gives
 * the constants that x86_64.h has, and the functions that are declared here. */
#pragma once

#include "facts/snapshot.h"
#include "processor.h"

#include <elf.h>
#include <string.h>
#include <sys/user.h>
#include <unistd.h>

enum { WORD_BYTES = 8, GLIBC_DESCRIPTOR_BYTES = 0x900 /* at most */ };

#ifdef __aarch64__
#include "capture/target/aarch64.h"
#else
#include "capture/target/x86_64.h"
#endif

enum {
    READS_EVERY_RUNTIME = READS_DOTNET && READS_GO && READS_JVM && READS_PYTHON && READS_SCRIPTS
};

#define REGISTERS_ALL ((UINT64_C(1) << REGISTER_COUNT) - 1)

/* A call leaves its return address in a register, and the callee saves that where it likes. */
enum { HAS_LINK_REGISTER = REGISTER_RETURN != REGISTER_PC };

static inline uint64_t page_bytes(void)
{
    return LARGEST_PAGE_BYTES > (int)PAGE_BYTES ? getpagesize() : PAGE_BYTES;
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

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint64_t known; /* a bit for each */
    /* Only with a link register. */
    uint64_t return_slot;
    bool sp_is_least; /* the true one may be higher */
};

static inline bool registers_have(const struct registers *registers, int number)
{
    return number >= 0 && number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

/* Of a caller's frame: the word of the stack that its callee returns through, or 0 for none. */
static inline uint64_t registers_return_slot(const struct registers *registers)
{
    return HAS_LINK_REGISTER ? registers->return_slot : registers->values[REGISTER_SP] - WORD_BYTES;
}

/* What a frame pointer points at. The caller's stack pointer is the address after it, or with a
 * link register somewhere above that. */
struct frame_link {
    uint64_t caller_fp, return_address;
};

/* Their pc lies inside the call. */
static inline struct registers registers_of_caller(uint64_t fp, struct frame_link link)
{
    struct registers registers = {.return_slot = fp + WORD_BYTES, .sp_is_least = HAS_LINK_REGISTER};
    registers_set(&registers, REGISTER_FP, link.caller_fp);
    registers_set(&registers, REGISTER_SP, fp + sizeof link);
    registers_set(&registers, REGISTER_PC, plain_code_address(link.return_address) - 1);
    return registers;
}

/* Sets the registers of a thread that waits in a system call so that it makes `number` anew. */
static inline void rewind_to_syscall(struct registers *registers, long number)
{
    registers->values[REGISTER_PC] -= SYSCALL_BYTES;
    registers->values[REGISTER_SYSCALL] = number;
}

/* x86_64.c or aarch64.c */

struct registers registers_from_kernel(const saved_registers *saved);
/* Of a thread that sleeps, or that a signal or a debugger has interrupted. */
struct kernel_state kernel_state_from_registers(const saved_registers *saved);
/* Completes what a core file says of a thread, from the code around its pc. */
void recover_syscall(saved_registers *saved, struct code around);
/* For its tracer. With `restarts` and STOPS_ARE_HARMLESS, a call that the stop has failed with
 * EINTR starts over. */
bool read_stopped_thread(pid_t tid, bool restarts, saved_registers *saved);

/* The code of a function of up to three arguments that only makes that system call. */
void write_syscall_function(uint8_t code[static SYSCALL_FUNCTION_BYTES], long number);

/* Sets registers as if the thread had just called `function`, with up to six arguments. Returns
 * where on the stack the return address belongs, or 0 if it is in a register now. */
uint64_t set_up_call(uint64_t registers[static REGISTER_COUNT], uint64_t function,
                     const uint64_t *arguments, size_t count, uint64_t return_address);

/* x86_64_code.c or aarch64_code.c */

enum branch_kind {
    BRANCH_NONE,
    BRANCH_DIRECT, /* to `operand` */
    BRANCH_SLOT,   /* to the address stored at `operand` */
};

struct branch {
    enum branch_kind kind;
    uint64_t operand;
};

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
/* `code` ends in a call through a register. Returns the offset of the member from which that was
 * just loaded, or -1. It stands in for `offset` where no call goes through memory. */
int64_t decode_called_member(struct code code);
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
