/* All that the sandbox knows of x86-64. */
#pragma once

#include "base/hash.h"
#include "capture/dryrun/protocol.h"
#include "processor.h"

#include <asm/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    GUEST_RESULT = 0,
    GUEST_FIRST_ARGUMENT = 5,
    GUEST_SYSCALL = 0, /* holds the number of the call */
    GUEST_SP = 7,
    GUEST_PC = 16,
    BREAKPOINT_ADVANCE = 1, /* of the pc, when it traps */
    LONGEST_INSTRUCTION = 15,
    STEP_FLAG = 0x100,
    CLONE_THREAD_POINTER_ARGUMENT = 4,
    CAN_LEAVE_UNTRAPPED = true, /* the dispatch, after so many tasks */
    CAN_STEP = true,
};

#define ENTRY_POINT                             \
    __asm__(".text\n.globl _start\n_start:\n\t" \
            "lea own_stack + 0x10000(%rip), %rsp\n\tcall start")
enum { OWN_STACK_BYTES = 0x10000 };

/* Returns -errno on failure. */
static inline long own_call(long number, long a, long b, long c, long d)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = OWN_CALL_MARK, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SIGNAL_RETURN(name) __asm__(".text\n" #name ":\n\tmov $15, %eax\n\tsyscall")

static inline void copy_bytes(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void fill_bytes(void *to, int byte, size_t size)
{
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

static inline void set_thread_pointer(uint64_t address)
{
    own_call(SYS_arch_prctl, ARCH_SET_FS, (long)address, 0, 0);
}

static inline uint64_t *saved_register(ucontext_t *context, int number)
{
    static const uint8_t places[GUEST_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return (uint64_t *)&context->uc_mcontext.gregs[places[number]];
}

static inline void get_syscall_arguments(ucontext_t *context, uint64_t arguments[static 6])
{
    static const uint8_t places[6] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    for (int i = 0; i < 6; i++)
        arguments[i] = context->uc_mcontext.gregs[places[i]];
}

static inline uint8_t breakpoint_code(size_t offset)
{
    (void)offset;
    return 0xcc; /* int3 */
}

/* Makes the processor see a change to it. */
static inline void publish_instruction(uint64_t address)
{
    (void)address;
}

/* Does what a call does before it jumps. */
static inline void enter_call(ucontext_t *context, uint64_t return_address)
{
    uint64_t *sp = saved_register(context, GUEST_SP);
    *sp -= sizeof return_address;
    *(uint64_t *)*sp = return_address;
}

/* True if the signal came from the return of such a call, which is then completed. */
static inline bool leave_call(ucontext_t *context, int signal)
{
    (void)context, (void)signal;
    return false;
}

/* Of the call that the frame with this stack pointer is in. */
static inline uint64_t return_address_below(const uint64_t *registers, uint64_t sp)
{
    (void)registers;
    return ((const uint64_t *)sp)[-1];
}

/* Once a call has returned, the next from its frame overwrites its return address. */
static inline bool is_inside_call(ucontext_t *context, uint64_t sp, uint64_t return_address)
{
    return *saved_register(context, GUEST_SP) < sp &&
           return_address_below(NULL, sp) == return_address;
}

/* True if the signal came from a signed return address, and the guest can now go on. */
static inline bool forgive_signature(ucontext_t *context, int signal)
{
    (void)context, (void)signal;
    return false;
}

static inline void start_stepping(ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] |= STEP_FLAG;
}

static inline void stop_stepping(ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] &= ~STEP_FLAG;
}

static inline uint64_t hash_registers(const ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    uint64_t hash = hash_bytes(HASH_SEED, saved->gregs, GUEST_REGISTERS * sizeof *saved->gregs);
    return hash_bytes(hash, saved->fpregs->_xmm, sizeof saved->fpregs->_xmm);
}

/* Overwrites the dispatch, to count tasks with no trap. A call may be as short as two bytes, and
 * the only counter that fits there, and that compiled code leaves alone, is the x87 stack. */
static inline uint8_t counting_code(size_t offset, size_t size)
{
    enum { NOP = 0x90 };
    static const uint8_t code[] = {0xd8, 0xc1, 0x31, 0xc0}; /* fadd %st(1), %st; xor %eax, %eax */
    return offset < (size < sizeof code ? 2 : sizeof code) ? code[offset] : NOP;
}

static inline void start_counter(void)
{
    __asm__ volatile("fninit\n\tfld1\n\tfldz");
}

static inline uint32_t read_counter(const ucontext_t *context)
{
    enum { EXPONENT_BIAS = 16383 };
    const struct _libc_fpxreg *top = context->uc_mcontext.fpregs->_st;
    unsigned exponent = top->exponent - EXPONENT_BIAS;
    uint32_t high_bits = (uint32_t)top->significand[3] << 16 | top->significand[2];
    return exponent < 32 ? high_bits >> (31 - exponent) : 0;
}

/* Only after a call or at a system call, where neither flags nor vector registers hold anything. */
static inline _Noreturn void jump_to_guest(const uint64_t registers[static GUEST_REGISTERS])
{
    static uint64_t pc;
    pc = registers[GUEST_PC];
    __asm__ volatile("mov 8(%%rax), %%rdx\n\tmov 16(%%rax), %%rcx\n\tmov 24(%%rax), %%rbx\n\t"
                     "mov 32(%%rax), %%rsi\n\tmov 40(%%rax), %%rdi\n\tmov 48(%%rax), %%rbp\n\t"
                     "mov 56(%%rax), %%rsp\n\tmov 64(%%rax), %%r8\n\tmov 72(%%rax), %%r9\n\t"
                     "mov 80(%%rax), %%r10\n\tmov 88(%%rax), %%r11\n\tmov 96(%%rax), %%r12\n\t"
                     "mov 104(%%rax), %%r13\n\tmov 112(%%rax), %%r14\n\tmov 120(%%rax), %%r15\n\t"
                     "mov (%%rax), %%rax\n\tjmp *%1"
                     :
                     : "a"(registers), "m"(pc)
                     : "memory");
    __builtin_unreachable();
}

static inline _Noreturn void call_on_stack(void (*function)(void), void *stack_top)
{
    __asm__ volatile("mov %1, %%rsp\n\tcall *%0" : : "r"(function), "r"(stack_top) : "memory");
    __builtin_unreachable();
}
