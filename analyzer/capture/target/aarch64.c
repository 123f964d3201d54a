#ifdef __aarch64__

#include "capture/target/architecture.h"

#include "base/macros.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

static const uint32_t SVC = 0xd4000001, RET = 0xd65f03c0, MOV_TO_X8 = 0xd2800008;

struct registers registers_from_kernel(const saved_registers *saved)
{
    struct registers registers = {.known = REGISTERS_ALL};
    memcpy(registers.values, &saved->user, sizeof registers.values);
    return registers;
}

struct kernel_state kernel_state_from_registers(const saved_registers *saved)
{
    const unsigned long long *x = saved->user.regs;
    return (struct kernel_state){
        .state = saved->syscall >= 0 ? RUN_WAITING : RUN_RUNNING,
        .syscall = saved->syscall >= 0 ? saved->syscall : SYSCALL_NONE,
        .arguments = {saved->first_argument, x[1], x[2], x[3], x[4], x[5]},
        .sp = saved->user.sp,
        .pc = saved->user.pc,
    };
}

/* Before it stops a thread, the kernel sets it back to a call that is to be restarted, and forgets
 * that there was one. So only the code tells. */
void recover_syscall(saved_registers *saved, struct code around)
{
    uint32_t next = 0, last = 0;
    code_read(around, saved->user.pc, &next, sizeof next);
    code_read(around, saved->user.pc - SYSCALL_BYTES, &last, sizeof last);
    bool waited = next == SVC || (last == SVC && -saved->user.regs[0] == EINTR);
    saved->user.pc += next == SVC ? SYSCALL_BYTES : 0;
    saved->syscall = waited ? (int32_t)saved->user.regs[REGISTER_SYSCALL] : -1;
    saved->first_argument = saved->user.regs[0];
}

static bool read_register_set(pid_t tid, long note, void *registers, size_t size)
{
    return ptrace(PTRACE_GETREGSET, tid, note, &(struct iovec){registers, size}) == 0;
}

bool read_stopped_thread(pid_t tid, bool restarts, saved_registers *saved)
{
    (void)restarts; /* see STOPS_ARE_HARMLESS */
    if (!read_register_set(tid, NT_PRSTATUS, &saved->user, sizeof saved->user) ||
        !read_register_set(tid, NT_ARM_TLS, &saved->thread_pointer, sizeof saved->thread_pointer))
        return false;
    uint64_t start = saved->user.pc - SYSCALL_BYTES;
    long around = ptrace(PTRACE_PEEKTEXT, tid, start, 0);
    recover_syscall(saved, (struct code){(const uint8_t *)&around, sizeof around, start});
    return true;
}

uint64_t set_up_call(uint64_t registers[static REGISTER_COUNT], uint64_t function,
                     const uint64_t *arguments, size_t count, uint64_t return_address)
{
    static const int places[] = ARGUMENT_REGISTERS;
    memcpy(registers, arguments, MIN(count, COUNT_OF(places)) * sizeof *arguments);
    registers[REGISTER_PC] = function;
    registers[REGISTER_RETURN] = return_address;
    return 0;
}

void write_syscall_function(uint8_t code[static SYSCALL_FUNCTION_BYTES], long number)
{
    const uint32_t instructions[] = {MOV_TO_X8 | (uint16_t)number << 5, SVC, RET};
    memcpy(code, instructions, sizeof instructions);
}

#endif
