#include "capture/target/x86_64.h"

#include "base/macros.h"

#include <errno.h>

/* The kernel's own results for a call that it means to restart. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

struct registers registers_of_caller(uint64_t fp, struct frame_link link)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_FP, link.caller_fp);
    registers_set(&registers, REGISTER_SP, fp + sizeof link);
    registers_set(&registers, REGISTER_PC, link.return_address - 1);
    return registers;
}

struct registers registers_from_kernel(const struct user_regs_struct *saved)
{
    return (struct registers){
        .values = {saved->rax, saved->rdx, saved->rcx, saved->rbx, saved->rsi, saved->rdi,
                   saved->rbp, saved->rsp, saved->r8, saved->r9, saved->r10, saved->r11, saved->r12,
                   saved->r13, saved->r14, saved->r15, saved->rip},
        .known = REGISTERS_ALL,
    };
}

struct kernel_state kernel_state_from_registers(const struct user_regs_struct *saved)
{
    uint64_t failure = -saved->rax;
    bool waited = (int64_t)saved->orig_rax >= 0 &&
                  (failure == EINTR || failure == ENOSYS ||
                   (failure >= ERESTARTSYS && failure <= ERESTART_RESTARTBLOCK));
    return (struct kernel_state){
        .state = waited ? RUN_WAITING : RUN_RUNNING,
        .syscall = waited ? (long)saved->orig_rax : SYSCALL_NONE,
        .arguments = {saved->rdi, saved->rsi, saved->rdx, saved->r10, saved->r8, saved->r9},
        .sp = saved->rsp,
        .pc = saved->rip,
    };
}

/* The kernel still fails the call if a signal handler runs first, as it should. */
bool restart_if_interrupted(struct user_regs_struct *saved)
{
    if ((int64_t)saved->orig_rax < 0 || -saved->rax != EINTR)
        return false;
    saved->rax = -(uint64_t)ERESTARTNOHAND;
    return true;
}

void rewind_to_syscall(struct registers *registers, long number)
{
    registers->values[REGISTER_PC] -= SYSCALL_BYTES;
    registers->values[REGISTER_RESULT] = number;
}

uint64_t set_up_call(uint64_t registers[static REGISTER_COUNT], uint64_t function,
                     const uint64_t *arguments, size_t count)
{
    enum { STACK_ALIGNMENT = 16 };
    static const int places[] = ARGUMENT_REGISTERS;
    for (size_t i = 0; i < MIN(count, COUNT_OF(places)); i++)
        registers[places[i]] = arguments[i];
    uint64_t free_end = registers[REGISTER_SP] - RED_ZONE_BYTES;
    registers[REGISTER_PC] = function;
    registers[REGISTER_SP] = free_end - free_end % STACK_ALIGNMENT - WORD_BYTES;
    return registers[REGISTER_SP];
}

void write_syscall_function(uint8_t code[static SYSCALL_FUNCTION_BYTES], long number)
{
    /* mov $number, %eax; syscall; ret */
    const uint8_t bytes[] = {0xb8, (uint8_t)number, (uint8_t)(number >> 8), 0, 0, 0x0f, 0x05, 0xc3};
    memcpy(code, bytes, sizeof bytes);
}
