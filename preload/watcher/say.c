#include "watcher/say.h"

#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A descriptor 2 that is closed on exec is as a rule a file of the host's, opened in that place. */
static bool takes_a_line_at_once(void)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    return SYSCALL(fcntl, STDERR_FILENO, F_GETFD) == 0 && SYSCALL(poll, &output, 1, 0) == 1 &&
           output.revents == POLLOUT;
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

void say_unwatched(const char *what, long failure)
{
    char line[256];
    int length = snprintf(line, sizeof line, "poolwatch: not watching pid %ld: %s: %s\n",
                          SYSCALL(getpid), what, strerrordesc_np((int)-failure));
    if (takes_a_line_at_once())
        write_without_signal(line, MIN((size_t)length, sizeof line - 1));
}
