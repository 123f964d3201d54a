#ifdef __x86_64__

#include "capture/target/architecture.h"

#include "base/macros.h"

#include <errno.h>
#include <sys/ptrace.h>

/* The kernel's own results for a call that it means to restart. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

struct registers registers_from_kernel(const saved_registers *saved)
{
    return (struct registers){
        .values = {saved->rax, saved->rdx, saved->rcx, saved->rbx, saved->rsi, saved->rdi,
                   saved->rbp, saved->rsp, saved->r8, saved->r9, saved->r10, saved->r11, saved->r12,
                   saved->r13, saved->r14, saved->r15, saved->rip},
        .known = REGISTERS_ALL,
    };
}

struct kernel_state kernel_state_from_registers(const saved_registers *saved)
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

void recover_syscall(saved_registers *saved, struct code around)
{
    (void)saved, (void)around; /* orig_rax tells */
}

/* The kernel still fails the call if a signal handler runs first, as it should. */
bool read_stopped_thread(pid_t tid, bool restarts, saved_registers *saved)
{
    if (ptrace(PTRACE_GETREGS, tid, 0, saved) != 0)
        return false;
    saved_registers restarted = *saved;
    restarted.rax = -(uint64_t)ERESTARTNOHAND;
    if (restarts && (int64_t)saved->orig_rax >= 0 && -saved->rax == EINTR)
        ptrace(PTRACE_SETREGS, tid, 0, &restarted);
    return true;
}

uint64_t set_up_call(uint64_t registers[static REGISTER_COUNT], uint64_t function,
                     const uint64_t *arguments, size_t count, uint64_t return_address)
{
    (void)return_address;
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

#endif
