#include "cli/inheritance.h"

#include "base/scoped.h"
#include "cli/option_types.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

static sigset_t original_mask;
static sighandler_t original_sigchld;
static struct rlimit original_files;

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

    /* Each watched process takes a few descriptors, and the usual soft limit is 1024. */
    getrlimit(RLIMIT_NOFILE, &original_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original_files.rlim_max, original_files.rlim_max});
}

void inheritance_restore(void)
{
    setrlimit(RLIMIT_NOFILE, &original_files);
    signal(SIGCHLD, original_sigchld);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

void silence_descriptor(int fd)
{
    SCOPED_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0)
        dup2(null, fd);
}

void inheritance_release(void)
{
    silence_descriptor(STDIN_FILENO);
    silence_descriptor(STDOUT_FILENO);
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    /* All that this process opens is close-on-exec, and nothing that it inherited can be. */
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = parse_positive(entry->d_name);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(descriptors);
}
