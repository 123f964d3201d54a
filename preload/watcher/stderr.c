#include "watcher/stderr.h"

#include "host.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static struct file_id noted;

/* These use libc's fstat(): its system call differs between versions, and is the one that the
 * loader has just got past any seccomp filter. */
void stderr_note(void)
{
    struct stat status;
    bool is_open = fstat(STDERR_FILENO, &status) == 0;
    noted = is_open ? (struct file_id){status.st_dev, status.st_ino} : (struct file_id){0};
}

bool stderr_is_open(void)
{
    struct stat status;
    return fstat(STDERR_FILENO, &status) == 0 && is_file(&status, noted);
}

struct file_id stderr_file(void)
{
    return noted;
}

static bool takes_a_line_at_once(void)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    return stderr_is_open() && raw_poll(&output, 1, 0) == 1 && output.revents == POLLOUT;
}

static void write_without_signal(const char *text, size_t length)
{
    uint64_t mask = block_signals();
    long result = SYSCALL(write, STDERR_FILENO, text, length);
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = UINT64_C(1) << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        SYSCALL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
    set_signal_mask(mask);
}

/* strerror() may take a lock and allocate, to translate. */
static const char *describe(long failure)
{
    switch (-failure) {
    case EMFILE:
    case ENFILE:
        return "Too many open files";
    case ENOMEM:
    case EAGAIN:
    case EFBIG:
        return "A limit on memory, processes or file size is too low";
    case ENOENT:
        return "No such file or directory";
    case EPERM:
    case EACCES:
        return "Permission denied";
    default:
        return "Not supported here";
    }
}

void say_unwatched(const char *what, long failure)
{
    char line[256];
    int length = snprintf(line, sizeof line, "poolwatch: not watching pid %ld: %s: %s\n",
                          SYSCALL(getpid), what, describe(failure));
    if (takes_a_line_at_once())
        write_without_signal(line, MIN((size_t)length, sizeof line - 1));
}
