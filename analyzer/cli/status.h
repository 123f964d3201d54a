/* Exit statuses. Those from 124 up mean what they do for timeout(1). */
#pragma once

#include <sys/wait.h>

enum {
    STATUS_OK = 0,
    STATUS_FINDING = 66,
    STATUS_SUSPECT = 67,
    STATUS_TIMEOUT = 124,
    STATUS_TROUBLE = 125, /* bad usage, or could not look */
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};

/* What a shell makes of the result of waitpid(). */
static inline int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
