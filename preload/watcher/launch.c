/* The host clones a go-between with no exit signal, which wait() does not report. That starts the
 * watcher and ends, leaving it an orphan. Both may share the host's memory, thread storage
 * included, and so call nothing in libc. */
#include "watcher/launch.h"

#include "host.h"
#include "watcher/modules.h"
#include "watcher/procfs.h"
#include "watcher/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 16 * 1024,
    MOST_VARIABLES = 32,
    SIGNALS = 64,
    PATIENCE_S = 2,
    POLL_MS = 2,
};

/* In a service: the process that systemd would find beside a daemon, and who started it. */
static struct extra_process {
    long pid, starter;
} extra;

struct plan {
    char stacks[2][STACK_BYTES];
    char program[PATH_MAX];
    char tree[sizeof TREE_VARIABLE + TOKEN_LENGTH + 16];
    const char *environment[MOST_VARIABLES];
    int listener;
    bool has_stderr, lingers;
    char *arguments;
    size_t arguments_size;
    volatile long pid, failure;
    uint32_t done; /* the go-between holds nothing of the host's any more */
};

static void arrange_descriptors(int listener, bool has_stderr)
{
    raw_dup(listener, SIDE_LISTENER_FD);
    SYSCALL(fcntl, SIDE_LISTENER_FD, F_SETFD, 0);
    close_from(SIDE_LISTENER_FD + 1);
    for (int fd = 0; fd < (has_stderr ? STDERR_FILENO : STDERR_FILENO + 1); fd++) {
        SYSCALL(close, fd);
        SYSCALL(openat, AT_FDCWD, "/dev/null", O_RDWR);
    }
}

static void become_watcher(void *argument)
{
    static const struct raw_sigaction default_action;
    static const char *const arguments[] = {COMMAND_NAME, "watch", NULL};
    struct plan *plan = argument;
    SYSCALL(setsid);
    arrange_descriptors(plan->listener, plan->has_stderr);
    for (int signal = 1; signal <= SIGNALS; signal++)
        SYSCALL(rt_sigaction, signal, &default_action, NULL, sizeof default_action.mask);
    set_signal_mask(0);
    /* With a real-time policy, a look could keep the host off its processor. */
    long policy = SYSCALL(sched_getscheduler, 0);
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        SYSCALL(sched_setscheduler, 0, SCHED_OTHER, &(struct sched_param){0});
    plan->failure = SYSCALL(execve, plan->program, arguments, plan->environment);
    SYSCALL(exit, 1);
}

/* Or ps and pidof would show the host twice. Only in a process with memory of its own. */
static void take_own_name(const struct plan *plan)
{
    static const char name[] = COMMAND_NAME;
    SYSCALL(prctl, PR_SET_NAME, name);
    volatile char *arguments = plan->arguments;
    for (size_t i = 0; i < plan->arguments_size; i++)
        arguments[i] =
            name[i + 1 < plan->arguments_size ? MIN(i, sizeof name - 1) : sizeof name - 1];
}

static void go_between(void *argument)
{
    struct plan *plan = argument;
    long pid = raw_clone(CLONE_VM | CLONE_VFORK | SIGCHLD, plan->stacks[1] + STACK_BYTES,
                         become_watcher, plan);
    plan->pid = pid;
    /* An inherited seccomp filter may have killed it for its execve(). */
    int status = 0;
    if (pid > 0)
        SYSCALL(wait4, pid, &status, plan->failure ? 0 : WNOHANG, NULL);
    if (WIFSIGNALED(status))
        plan->failure = -ENOTSUP;
    if (plan->lingers) {
        close_from(0);
        SYSCALL(chdir, "/");
        SYSCALL(setsid);
        take_own_name(plan);
        STORE(plan->done, true);
        SYSCALL(futex, &plan->done, FUTEX_WAKE, 1);
        SYSCALL(wait4, -1, NULL, 0, NULL);
    }
    SYSCALL(exit, 0);
}

/* Returns 0 or -errno. */
static long find_program(char program[PATH_MAX])
{
    static const char *const beside_library[] = {"/../bin/poolwatch", "/poolwatch"};
    enum { LONGEST_SUFFIX = 32 };
    /* By way of a descriptor, to see through symbolic links. */
    char link[48];
    long fd = SYSCALL(openat, AT_FDCWD, modules_own_path(), O_PATH | O_CLOEXEC);
    if (fd < 0)
        return fd;
    snprintf(link, sizeof link, "/proc/self/fd/%ld", fd);
    long length = SYSCALL(readlinkat, AT_FDCWD, link, program, PATH_MAX - LONGEST_SUFFIX);
    SYSCALL(close, fd);
    char *last_slash = length > 0 ? memrchr(program, '/', length) : NULL;
    for (size_t i = 0; last_slash && i < sizeof beside_library / sizeof *beside_library; i++) {
        snprintf(last_slash, LONGEST_SUFFIX, "%s", beside_library[i]);
        if (SYSCALL(faccessat, AT_FDCWD, program, X_OK) == 0)
            return 0;
    }
    return -ENOENT;
}

static void write_environment(struct plan *plan, const struct rendezvous *rendezvous)
{
    snprintf(plan->tree, sizeof plan->tree, TREE_VARIABLE "=%.*s:%d", TOKEN_LENGTH,
             rendezvous->token, rendezvous->root);
    size_t count = 0;
    plan->environment[count++] = plan->tree;
    for (const char *const *each = tree_environment(); *each && count < MOST_VARIABLES - 1; each++)
        plan->environment[count++] = *each;
}

static bool adopts_orphans(void)
{
    int subreaper = 0;
    SYSCALL(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    return subreaper || SYSCALL(getpid) == 1;
}

static long carry_out(struct plan *plan)
{
    /* An orphan would come back to this host, so there the go-between stays on as the parent. It
     * then gets memory of its own, or a host that drops root could take it over.
     *
     * It also stays below what may be the daemon of a service. Once the process that systemd
     * started has exited, systemd takes its only child for the main process, and an orphan would be
     * a second one. For the same reason, whoever starts a watcher in a service sees it off before
     * exiting. */
    bool is_service = tree_is_service();
    plan->lingers = adopts_orphans() || (is_service && !tree_is_first_of_service());
    if (plan->lingers)
        plan->arguments = own_arguments(&plan->arguments_size);
    /* Valgrind aborts at a clone that shares memory alone. */
    bool shares = !plan->lingers && !strstr(getenv("LD_PRELOAD") ?: "", "vgpreload");
    uint64_t mask = block_signals();
    long child = raw_clone(CLONE_UNTRACED | (shares ? CLONE_VM : 0), plan->stacks[0] + STACK_BYTES,
                           go_between, plan);
    if (child > 0 && plan->lingers)
        SYSCALL(futex, &plan->done, FUTEX_WAIT, false, &(struct timespec){.tv_sec = PATIENCE_S});
    if (child > 0 && (!plan->lingers || plan->failure))
        SYSCALL(wait4, child, NULL, __WCLONE, NULL);
    if (child > 0 && is_service && !plan->failure)
        extra = (struct extra_process){plan->lingers ? child : plan->pid, SYSCALL(getpid)};
    set_signal_mask(mask);
    return child < 0 ? child : plan->failure ? plan->failure : plan->pid;
}

long launch_side_process(int listener, const struct rendezvous *rendezvous)
{
    if (children_get_other_pids())
        return -ENOTSUP;
    long address = SYSCALL(mmap, NULL, sizeof(struct plan), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (address < 0)
        return address;
    struct plan *plan = (struct plan *)address;
    plan->listener = listener;
    plan->has_stderr = stderr_is_open();
    write_environment(plan, rendezvous);
    long result = find_program(plan->program) ?: carry_out(plan);
    SYSCALL(munmap, plan, sizeof *plan);
    return result;
}

bool launch_owns_watcher(void)
{
    return extra.pid && extra.starter == SYSCALL(getpid);
}

void launch_await_end(void)
{
    for (int waited_ms = 0; waited_ms < PATIENCE_S * 1000; waited_ms += POLL_MS) {
        SYSCALL(wait4, extra.pid, NULL, __WCLONE | WNOHANG, NULL);
        if (!start_time_of((int)extra.pid))
            break;
        raw_poll(NULL, 0, POLL_MS);
    }
    extra.pid = 0;
}
