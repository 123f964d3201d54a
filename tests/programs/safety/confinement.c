/* Processes that give up privileges or run out of something, before or after their first thread. */
#include "host.h"

#include "base/macros.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define BOTH_ORDERS(name) \
    CASE(name##_first)    \
    {                     \
        name();           \
        finale();         \
    }                     \
    CASE(name##_later)    \
    {                     \
        use_threads();    \
        name();           \
        finale();         \
    }

static void drop_root(void)
{
    NEED(geteuid() == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    NOTE(prctl(PR_GET_DUMPABLE));
}
BOTH_ORDERS(drop_root)

CASE(drop_root_then_fork)
{
    drop_root();
    in_child(finale);
}

CASE(drop_root_then_daemon)
{
    drop_root();
    NOTE(daemon(false, true));
    finale();
}

static void undumpable(void)
{
    NOTE(prctl(PR_SET_DUMPABLE, 0));
    use_threads();
    NOTE(prctl(PR_GET_DUMPABLE));
}
BOTH_ORDERS(undumpable)

static void jail(void)
{
    NEED(chroot(".") == 0);
}
BOTH_ORDERS(jail)

/* glibc aborts if one of its threads lacks the capability that this one has. */
CASE(keep_capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{1 << CAP_SETGID, 1 << CAP_SETGID, 0}};
    use_threads();
    prctl(PR_SET_KEEPCAPS, 1);
    NEED(geteuid() == 0 && setuid(NOBODY) == 0);
    NOTE(syscall(SYS_capset, &header, sets));
    NOTE(setgid(NOBODY));
    finale();
}

CASE(read_only)
{
    static const char *const writable[] = {"/", "/tmp", "/dev/shm", "/run"};
    enter_namespaces(0);
    FOR_EACH(folder, writable, COUNT_OF(writable))
        mount(NULL, *folder, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
    NEED(access("/", W_OK) != 0);
    become_case("plain");
}

CASE(no_proc)
{
    enter_namespaces(0);
    NEED(mount("none", "/proc", "tmpfs", 0, NULL) == 0);
    finale();
}

#define KILL_ON(name)                                      \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define LOAD_FIELD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW_REST_BUT_FORK                                                    \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3), LOAD_FIELD(args[0]), \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),              \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),                   \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static struct sock_filter no_fork[] = {LOAD_FIELD(nr), ALLOW_REST_BUT_FORK};
static struct sock_filter threads_only[] = {
    LOAD_FIELD(nr), KILL_ON(socket), KILL_ON(memfd_create), KILL_ON(execve),    KILL_ON(openat),
    KILL_ON(fcntl), KILL_ON(poll),   KILL_ON(getpid),       KILL_ON(gettid),    KILL_ON(geteuid),
    KILL_ON(prctl), KILL_ON(wait4),  KILL_ON(getrlimit),    ALLOW_REST_BUT_FORK};

#define PROGRAM(filter) (&(struct sock_fprog){COUNT_OF(filter), filter})

static void sandbox(void)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    NEED(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PROGRAM(threads_only)) == 0);
}
BOTH_ORDERS(sandbox)

CASE(sandbox_with_hazard)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    NEED(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, PROGRAM(threads_only)) == 0);
    risk_deadlock();
}

static void forbid_fork_past_libc(void)
{
    long result = SYS_seccomp;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(PROGRAM(no_fork))
                     : "rcx", "r11", "memory");
    NEED(result == 0);
}

CASE(sandbox_past_libc)
{
    forbid_fork_past_libc();
    finale();
}

static void exec_in_sandbox(void)
{
    forbid_fork_past_libc();
    become_case("plain");
}

CASE(sandbox_inherited)
{
    in_child(exec_in_sandbox);
}

static void limit(int resource, rlim_t value)
{
    struct rlimit limits;
    getrlimit(resource, &limits);
    limits.rlim_cur = value;
    NEED(setrlimit(resource, &limits) == 0);
}

CASE(no_descriptors)
{
    enum { DESCRIPTORS = 32 };
    limit(RLIMIT_NOFILE, DESCRIPTORS);
    while (dup(STDIN_FILENO) >= 0) {
    }
    finale();
}

/* Enrolling can run out at any of its steps. */
CASE(few_descriptors)
{
    for (rlim_t spare = 1; spare < 8; spare++) {
        limit(RLIMIT_NOFILE, STDERR_FILENO + 1 + spare);
        in_child(use_threads);
    }
}

static void *do_nothing(void *unused)
{
    return unused;
}

CASE(no_processes)
{
    pthread_t thread;
    NEED(geteuid() != 0 || syscall(SYS_setuid, NOBODY) == 0);
    limit(RLIMIT_NPROC, 0);
    NOTE(pthread_create(&thread, NULL, do_nothing, NULL));
}

/* A write to stderr, which is a file, would now raise SIGXFSZ. */
static void use_threads_with_no_file_size(void)
{
    limit(RLIMIT_FSIZE, 0);
    use_threads();
}

CASE(no_file_size)
{
    in_child(use_threads_with_no_file_size);
}

CASE(little_address_space)
{
    enum { MEGABYTE = 1 << 20 };
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, MEGABYTE);
    pthread_setattr_default_np(&small);
    limit(RLIMIT_AS, 256 * MEGABYTE);
    use_threads();
    void *most = malloc(224 * MEGABYTE);
    NOTE(most != NULL);
    free(most);
    finale();
}
