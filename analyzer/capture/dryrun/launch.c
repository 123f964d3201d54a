#include "capture/dryrun/launch.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "capture/dryrun/protocol.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { CPU_LIMIT_S = 20, OWN_BYTES = 16 << 20, IMAGE_FD = SANDBOX_CHANNEL + 1 };

__asm__(".pushsection .rodata\n"
        "sandbox_image:\n.incbin \"" SANDBOX_STUB "\"\nsandbox_image_end:\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char sandbox_image[], sandbox_image_end[];

/* All that the sandbox can really do: talk on its channel, and change its own private memory. */
static const struct allowed_call {
    int number;
    int argument; /* that must have `value`; or -1 */
    scmp_datum_t value;
} ALLOWED[] = {
    {SCMP_SYS(read), 0, SANDBOX_CHANNEL},
    {SCMP_SYS(write), 0, SANDBOX_CHANNEL},
    {SCMP_SYS(mmap), 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE},
    {SCMP_SYS(arch_prctl), 0, ARCH_SET_FS},
    {SCMP_SYS(mprotect), -1, 0},
    {SCMP_SYS(exit_group), -1, 0},
};

static bool send_filter(int channel)
{
    enum { KERNEL_4_14_LEVEL = 3 };
    seccomp_api_set(KERNEL_4_14_LEVEL); /* or it would try calls that our own filter may kill on */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
    int failure = !filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL) ||
                  seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(rt_sigreturn), 0);
    FOR_EACH(call, ALLOWED, COUNT_OF(ALLOWED)) {
        struct scmp_arg_cmp tests[] = {{4, SCMP_CMP_EQ, OWN_CALL_MARK, 0},
                                       {call->argument, SCMP_CMP_EQ, call->value, 0}};
        failure = failure || seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call->number,
                                                    call->argument < 0 ? 1 : 2, tests);
    }
    failure = failure || seccomp_export_bpf(filter, channel);
    seccomp_release(filter);
    return !failure;
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (prlimit(0, resource, NULL, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
        prlimit(0, resource, &limit, NULL);
    }
}

/* Any step may be forbidden, and then it is only this child that ends. */
static _Noreturn void become_sandbox(int channel, bool may_drop_capabilities)
{
    lower_limit(RLIMIT_CORE, 0);
    if (dup2(channel, SANDBOX_CHANNEL) < 0 || fcntl(SANDBOX_CHANNEL, F_SETFD, 0) != 0)
        _exit(errno);
    closefrom(IMAGE_FD);
    ssize_t size = sandbox_image_end - sandbox_image;
    if (memfd_create("poolwatch-dry", MFD_CLOEXEC) != IMAGE_FD ||
        write(IMAGE_FD, sandbox_image, size) != size || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        _exit(errno);
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (may_drop_capabilities)
        syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0},
                none);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    lower_limit(RLIMIT_CPU, CPU_LIMIT_S);
    lower_limit(RLIMIT_AS, SANDBOX_BYTES + OWN_BYTES);
    static char name[] = "poolwatch-dry";
    syscall(SYS_execveat, IMAGE_FD, "", (char *[]){name, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    _exit(errno);
}

bool sandbox_process_start(struct sandbox_process *process, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, "socketpair: %m");
    SCOPED_FD int ours = ends[0], theirs = ends[1];
    if (!send_filter(ours))
        return fail(error, "its filter could not be built");
    bool may_drop_capabilities = syscall_probe(SYS_capset, 0) == SYSCALL_ALLOWED;
    pid_t pid = fork();
    if (pid == 0)
        become_sandbox(theirs, may_drop_capabilities);
    if (pid < 0)
        return fail(error, "fork: %m");
    *process = (struct sandbox_process){pid, take_fd(&ours)};
    return true;
}

int sandbox_process_end(struct sandbox_process *process)
{
    int status = 0;
    if (!process->pid)
        return status;
    kill(process->pid, SIGKILL);
    close(process->channel);
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    process->pid = 0;
    return status;
}
