#include "cli/inheritance.h"

#include "base/scoped.h"
#include "cli/option_types.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static sigset_t original_mask;
static sighandler_t original_sigchld;
static struct rlimit original_files, original_space;

static void lift_limit(int resource, struct rlimit *original)
{
    getrlimit(resource, original);
    setrlimit(resource, &(struct rlimit){original->rlim_max, original->rlim_max});
}

void inheritance_note(void)
{
    /* The stand-ins vanish at exec, so CMD finds the same descriptors closed. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);

    sigset_t failed_writes;
    sigemptyset(&failed_writes);
    sigaddset(&failed_writes, SIGPIPE);
    sigaddset(&failed_writes, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &failed_writes, &original_mask);
    /* Were it ignored, the kernel would discard exit statuses. */
    original_sigchld = signal(SIGCHLD, SIG_DFL);

    /* Each watched process takes descriptors and address space, and a soft limit is meant for CMD.
     */
    lift_limit(RLIMIT_NOFILE, &original_files);
    lift_limit(RLIMIT_AS, &original_space);
}

void inheritance_restore(void)
{
    setrlimit(RLIMIT_NOFILE, &original_files);
    setrlimit(RLIMIT_AS, &original_space);
    signal(SIGCHLD, original_sigchld);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

void silence_descriptor(int fd)
{
    SCOPED_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0)
        dup2(null, fd);
}

/* With no help from the heap, nor from close_range(), on which an older filter kills. */
static void close_from(int first, bool inherited_only)
{
    SCOPED_FD int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[BUFSIZ];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int fd = parse_positive(entry->d_name);
            /* All that this process opens is close-on-exec, and nothing that it inherited is. */
            if (fd >= first && fd != folder && (!inherited_only || fcntl(fd, F_GETFD) == 0))
                close(fd);
            at += entry->d_reclen;
        }
    }
}

void close_all_from(int first)
{
    close(first); /* which makes room for the listing */
    close_from(first, false);
}

void inheritance_release(void)
{
    silence_descriptor(STDIN_FILENO);
    silence_descriptor(STDOUT_FILENO);
    close_from(STDERR_FILENO + 1, true);
}
