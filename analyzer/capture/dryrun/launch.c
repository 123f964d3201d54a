#include "capture/dryrun/launch.h"

#include "base/as_user.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "base/vfork.h"
#include "capture/dryrun/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef SYS_arch_prctl
#include <asm/prctl.h>
#endif

enum { CPU_LIMIT_S = 20, OWN_BYTES = 16 << 20, IMAGE_FD = SANDBOX_CHANNEL + 1 };

static char name[] = "poolwatch-dry";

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
#ifdef SYS_arch_prctl
    {SCMP_SYS(arch_prctl), 0, ARCH_SET_FS},
#endif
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

/* It is the first to go when memory runs out. */
static void raise_oom_score(void)
{
    static const char highest[] = "1000";
    SCOPED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(score, highest, strlen(highest));
}

/* A program that its user cannot read starts non-dumpable, so that no other process of that user
 * can get hold of it. vm.memfd_noexec=1 wants a flag that Linux before 6.3 rejects. */
static bool load_image(void)
{
    enum { EXECUTABLE_MEMFD = 0x10 };
    ssize_t size = sandbox_image_end - sandbox_image;
    int fd = memfd_create(name, MFD_CLOEXEC | EXECUTABLE_MEMFD);
    if (fd < 0 && errno == EINVAL)
        fd = memfd_create(name, MFD_CLOEXEC);
    return fd == IMAGE_FD && write(fd, sandbox_image, size) == size &&
           fchmod(fd, S_IXUSR | S_IXGRP | S_IXOTH) == 0;
}

/* /proc belongs to the machine's root. The root of a user namespace that shows another owner is an
 * ordinary user, who may have no other id to change to. */
static bool is_machine_root(void)
{
    struct stat proc;
    return (getuid() == 0 || geteuid() == 0) && (stat("/proc", &proc) != 0 || proc.st_uid == 0);
}

/* Any step may be forbidden, and then it is only this child that ends. It gives up its privileges
 * after the exec, when it no longer shares our memory. */
static int become_sandbox(void *channel)
{
    lower_limit(RLIMIT_CORE, 0);
    if (dup2(*(int *)channel, SANDBOX_CHANNEL) < 0 || fcntl(SANDBOX_CHANNEL, F_SETFD, 0) != 0)
        return errno;
    closefrom(IMAGE_FD);
    raise_oom_score();
    if (!load_image() || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return errno;
    lower_limit(RLIMIT_CPU, CPU_LIMIT_S);
    lower_limit(RLIMIT_AS, SANDBOX_BYTES + OWN_BYTES);
    syscall(SYS_execveat, IMAGE_FD, "", (char *[]){name, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    return errno;
}

static bool send_setup(int channel, bool gives_way)
{
    struct sandbox_setup setup = {0};
    setup.user = is_machine_root() ? USER_NOBODY : 0;
    setup.may_renice = gives_way && syscall_probe(SYS_setpriority, -1) == SYSCALL_ALLOWED;
    setup.page_bytes = getpagesize();
    return write(channel, &setup, sizeof setup) == sizeof setup && send_filter(channel);
}

/* Before Linux 5.16, a filter that kills the child would kill all who share its memory. */
static pid_t start_child(int channel)
{
    if (prctl(PR_GET_SECCOMP) <= 0)
        return vfork_call(become_sandbox, &channel, SIGCHLD);
    pid_t pid = fork();
    if (pid == 0)
        _exit(become_sandbox(&channel));
    return pid;
}

bool sandbox_process_start(struct sandbox_process *process, bool gives_way)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    SCOPED_FD int ours = ends[0], theirs = ends[1];
    pid_t pid = send_setup(ours, gives_way) ? start_child(theirs) : -1;
    if (pid < 0)
        return false;
    *process = (struct sandbox_process){.pid = pid, .channel = take_fd(&ours)};
    errno = clock_getcpuclockid(pid, &process->clock);
    if (errno)
        sandbox_process_end(process);
    return process->pid;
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
