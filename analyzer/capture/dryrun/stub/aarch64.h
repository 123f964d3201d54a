/* All that the sandbox knows of aarch64. x86_64.h says what each of these is for. */
#pragma once

#include "capture/dryrun/protocol.h"
#include "processor.h"

#include <signal.h>
#include <ucontext.h>

enum {
    GUEST_RESULT = 0,
    GUEST_FIRST_ARGUMENT = 0,
    GUEST_SYSCALL = 8,
    GUEST_FP = 29,
    GUEST_LINK = 30,
    GUEST_SP = 31,
    GUEST_PC = 32,
    BREAKPOINT_ADVANCE = 0,
    LONGEST_INSTRUCTION = 4,
    CLONE_THREAD_POINTER_ARGUMENT = 3,
    /* A call is one instruction, and compiled code leaves no register alone for it to count in. Nor
     * does a call leave a mark on the stack, and only the kernel can make a program step. */
    CAN_LEAVE_UNTRAPPED = false,
    CAN_STEP = false,
};

#define ENTRY_POINT                                                             \
    __asm__(".text\n.globl _start\n_start:\n\tadrp x0, own_stack + 0x10000\n\t" \
            "add x0, x0, :lo12:own_stack + 0x10000\n\tmov sp, x0\n\tbl start")
enum { OWN_STACK_BYTES = 0x10000 };

static inline long own_call(long number, long a, long b, long c, long d)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = OWN_CALL_MARK;
    register long x5 __asm__("x5") = 0;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

#define SIGNAL_RETURN(name) __asm__(".text\n" #name ":\n\tmov x8, #139\n\tsvc #0")

/* These are volatile, or the compiler would make calls to memcpy() and memset() of the loops. */
typedef volatile unsigned __int128 __attribute__((may_alias, aligned(1))) two_words;

static inline void copy_bytes(void *to, const void *from, size_t size)
{
    size_t done = 0;
    for (; done + sizeof(two_words) <= size; done += sizeof(two_words))
        *(two_words *)((char *)to + done) = *(const two_words *)((const char *)from + done);
    for (; done < size; done++)
        ((volatile char *)to)[done] = ((const char *)from)[done];
    __asm__ volatile("" : : : "memory");
}

static inline void fill_bytes(void *to, int byte, size_t size)
{
    size_t done = 0;
    for (; !byte && done + sizeof(two_words) <= size; done += sizeof(two_words))
        *(two_words *)((char *)to + done) = 0;
    for (; done < size; done++)
        ((volatile char *)to)[done] = (char)byte;
    __asm__ volatile("" : : : "memory");
}

static inline void set_thread_pointer(uint64_t address)
{
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(address));
}

/* sp and pc follow x30. */
static inline uint64_t *saved_register(ucontext_t *context, int number)
{
    return (uint64_t *)((char *)&context->uc_mcontext + offsetof(mcontext_t, regs)) + number;
}

static inline void get_syscall_arguments(ucontext_t *context, uint64_t arguments[static 6])
{
    copy_bytes(arguments, saved_register(context, 0), 6 * sizeof *arguments);
}

static inline uint8_t breakpoint_code(size_t offset)
{
    return 0xd4200000 >> 8 * offset; /* brk #0 */
}

static inline void publish_instruction(uint64_t address)
{
    __asm__ volatile("dc cvau, %0\n\tdsb ish\n\tic ivau, %0\n\tdsb ish\n\tisb"
                     :
                     : "r"(address)
                     : "memory");
}

/* A task is given a return address in the middle of its call. That still names the call to an
 * unwinder, and a return to it traps. */
enum { INTO_CALL = 2 };

static inline void enter_call(ucontext_t *context, uint64_t return_address)
{
    *saved_register(context, GUEST_LINK) = return_address - INTO_CALL;
}

static inline bool leave_call(ucontext_t *context, int signal)
{
    uint64_t *pc = saved_register(context, GUEST_PC);
    if (signal != SIGBUS || *pc % LONGEST_INSTRUCTION != INTO_CALL)
        return false;
    *pc = *saved_register(context, GUEST_LINK) = plain_code_address(*pc) + INTO_CALL;
    return true;
}

static inline bool is_inside_call(ucontext_t *context, uint64_t sp, uint64_t return_address)
{
    uint64_t now = *saved_register(context, GUEST_SP);
    return now < sp || (now == sp && plain_code_address(*saved_register(context, GUEST_LINK)) ==
                                         return_address - INTO_CALL);
}

/* Each function saves its return address where it likes, but frame pointers lead to them all. */
static inline uint64_t return_address_below(const uint64_t *registers, uint64_t sp)
{
    uint64_t found = registers[GUEST_LINK], least = registers[GUEST_SP];
    for (uint64_t fp = registers[GUEST_FP]; fp >= least && fp < sp; fp = *(const uint64_t *)fp) {
        found = ((const uint64_t *)fp)[1];
        least = fp + 1;
    }
    return plain_code_address(found);
}

/* The host signed its return addresses with keys that the sandbox lacks. Some processors trap on
 * the check that fails, and others spoil the address so that the return does. */
static inline bool forgive_signature(ucontext_t *context, int signal)
{
    const uint32_t autiasp = 0xd50323bf, hint_key = 0x40, retaa = 0xd65f0bff, return_key = 0x400;
    uint64_t *pc = saved_register(context, GUEST_PC), *link = saved_register(context, GUEST_LINK);
    uint32_t instruction = signal == SIGILL ? *(const uint32_t *)*pc : 0;
    if (signal == SIGSEGV && *pc != plain_code_address(*pc))
        *pc = plain_code_address(*pc);
    else if ((instruction & ~hint_key) == autiasp)
        *pc += sizeof instruction;
    else if ((instruction & ~return_key) == retaa)
        *pc = plain_code_address(*link);
    else
        return false;
    *link = plain_code_address(*link);
    return true;
}

/* CAN_STEP and CAN_LEAVE_UNTRAPPED rule these out. */
#define start_stepping(context) __builtin_trap()
#define stop_stepping(context) __builtin_trap()
#define hash_registers(context) 0
#define start_counter() __builtin_trap()
#define counting_code(offset, size) 0
#define read_counter(context) 0

/* x17 is lost, as it may be at any call. So are d8 to d15, which the analyzer does not read. */
static inline _Noreturn void jump_to_guest(const uint64_t registers[static GUEST_REGISTERS])
{
    register const uint64_t *x17 __asm__("x17") = registers;
    __asm__ volatile("ldp x30, x0, [x17, 240]\n\tmov sp, x0\n\t"
                     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,"
                     "18,19,20,21,22,23,24,25,26,27,28,29\n\t"
                     "ldr x\\n, [x17, 8 * \\n]\n\t.endr\n\t"
                     "ldr x17, [x17, 256]\n\tbr x17"
                     :
                     : "r"(x17)
                     : "memory");
    __builtin_unreachable();
}

static inline _Noreturn void call_on_stack(void (*function)(void), void *stack_top)
{
    __asm__ volatile("mov sp, %1\n\tblr %0" : : "r"(function), "r"(stack_top) : "memory");
    __builtin_unreachable();
}
