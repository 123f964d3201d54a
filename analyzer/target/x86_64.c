#include "target/x86_64.h"

#include <errno.h>

/* The kernel's own results for a call that it means to restart. */
enum { ERESTARTSYS = 512, ERESTART_RESTARTBLOCK = 516 };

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
