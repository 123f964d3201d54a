/* Shuts the sandbox in, and then carries out the analyzer's commands. */
#include "capture/dryrun/stub/stub.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

struct kernel_sigaction {
    void *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};
enum { KERNEL_SA_RESTORER = 0x04000000 };

uint64_t page_bytes;
struct run_request request;
static struct sandbox_report report;
struct run_result *const result = &report.result;

static __attribute__((used, aligned(16))) char own_stack[OWN_STACK_BYTES];

/* The compiler may call these even in a freestanding program. */
void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    copy_bytes(dest, src, n);
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    fill_bytes(s, c, n);
    return s;
}

static size_t succeed_or_exit(long outcome)
{
    if (outcome < 0)
        own_call(SYS_exit_group, -outcome, 0, 0, 0);
    return outcome;
}

static size_t receive(void *message, size_t capacity)
{
    long size = own_call(SYS_read, SANDBOX_CHANNEL, (long)message, (long)capacity, 0);
    return succeed_or_exit(size ? size : -EPIPE);
}

static void send_report(enum report_kind kind, uint64_t subject, size_t size)
{
    report.kind = kind;
    report.subject = subject;
    succeed_or_exit(own_call(SYS_write, SANDBOX_CHANNEL, (long)&report, (long)size, 0));
}

size_t ask_analyzer(enum report_kind kind, uint64_t subject, void *answer, size_t capacity)
{
    send_report(kind, subject, offsetof(struct sandbox_report, result));
    return receive(answer, capacity);
}

/* A fault on the way sends a result that has not returned. */
static _Noreturn void transfer(const struct sandbox_command *command)
{
    _Static_assert(sizeof result->effects >= PIECE_BYTES, "they carry the bytes");
    size_t size = MIN(command->size, PIECE_BYTES);
    if (command->kind == COMMAND_WRITE) {
        receive(result->effects, size);
        copy_bytes((void *)command->address, result->effects, size);
    } else {
        copy_bytes(result->effects, (const void *)command->address, size);
        result->effect_count = howmany(size, sizeof *result->effects);
    }
    result->end = RUN_RETURNED;
    send_result();
}

static _Noreturn void serve(void)
{
    struct sandbox_command command = {0};
    for (receive(&command, sizeof command); command.kind == COMMAND_RESET;
         receive(&command, sizeof command)) {
        memory_reset();
        descriptors_reset();
        polling_reset();
    }
    request = command.run;
    fill_bytes(result, 0, offsetof(struct run_result, effects));
    if (command.kind != COMMAND_RUN)
        transfer(&command);
    run_begin();
}

_Noreturn void send_result(void)
{
    size_t effects = MIN(result->effect_count, MOST_EFFECTS) * sizeof(struct effect);
    send_report(REPORT_DONE, 0, offsetof(struct sandbox_report, result.effects) + effects);
    call_on_stack(serve, own_stack + sizeof own_stack);
}

/* The kernel's stack and vDSO lie where a host's may. */
static void clear_address_space(void)
{
    /* A kernel may have been built for half the address space. */
    const uint64_t end = UINT64_C(1) << USER_ADDRESS_BITS, kept = SANDBOX_END + page_bytes;
    if (own_call(SYS_munmap, SANDBOX_END, (long)(end - kept), 0, 0) < 0)
        succeed_or_exit(own_call(SYS_munmap, SANDBOX_END, (long)(end / 2 - kept), 0, 0));
}

__attribute__((visibility("hidden"))) void return_from_signal(void);
SIGNAL_RETURN(return_from_signal);

static void install_handlers(void)
{
    static char signal_stack[128 << 10];
    static const int signals[] = {SIGSEGV, SIGSYS, SIGTRAP, SIGPROF, SIGBUS, SIGILL, SIGFPE};
    stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    own_call(SYS_sigaltstack, (long)&stack, 0, 0, 0);
    struct kernel_sigaction action = {
        run_handle_signal, SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | KERNEL_SA_RESTORER,
        return_from_signal, 0};
    /* The rest stay blocked, such as those that a terminal sends to the whole job. */
    uint64_t blocked = UINT64_MAX;
    FOR_EACH(signal, signals, COUNT_OF(signals)) {
        own_call(SYS_rt_sigaction, *signal, (long)&action, 0, sizeof blocked);
        blocked &= ~(UINT64_C(1) << (*signal - 1));
    }
    own_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&blocked, 0, sizeof blocked);
    struct timeval tick = {.tv_usec = TICK_MS * 1000L};
    own_call(SYS_setitimer, ITIMER_PROF, (long)&(struct itimerval){tick, tick}, 0, 0);
}

/* At the lowest priority, it runs when the host does not want to. */
static void drop_privileges(void)
{
    enum { LOWEST_PRIORITY = 19 };
    struct sandbox_setup setup = {0};
    receive(&setup, sizeof setup);
    page_bytes = setup.page_bytes;
    if (setup.user) {
        succeed_or_exit(own_call(SYS_setgroups, 0, 0, 0, 0));
        succeed_or_exit(own_call(SYS_setresgid, setup.user, setup.user, setup.user, 0));
        succeed_or_exit(own_call(SYS_setresuid, setup.user, setup.user, setup.user, 0));
    }
    /* An inherited filter may kill on capset(), so that is called only if it must be. */
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0}, none[COUNT_OF(held)] = {0};
    succeed_or_exit(own_call(SYS_capget, (long)&self, (long)held, 0, 0));
    if (held[0].permitted || held[1].permitted)
        succeed_or_exit(own_call(SYS_capset, (long)&self, (long)none, 0, 0));
    if (setup.may_renice)
        own_call(SYS_setpriority, PRIO_PROCESS, 0, LOWEST_PRIORITY, 0);
}

static void install_filter(void)
{
    static struct sock_filter instructions[BPF_MAXINSNS / 16];
    struct sock_fprog filter = {receive(instructions, sizeof instructions) / sizeof *instructions,
                                instructions};
    succeed_or_exit(own_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&filter, 0));
}

static __attribute__((used)) _Noreturn void start(void)
{
    own_call(SYS_prctl, PR_SET_NAME, (long)"poolwatch-dry", 0, 0);
    drop_privileges();
    own_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0);
    /* It is about to hold a host's secrets. */
    succeed_or_exit(own_call(SYS_prctl, PR_SET_DUMPABLE, false, 0, 0));
    clear_address_space();
    install_handlers();
    install_filter();
    send_report(REPORT_READY, 0, offsetof(struct sandbox_report, result));
    serve();
}

ENTRY_POINT;
