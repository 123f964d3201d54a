/* The facts of the processor that the library, the analyzer and the sandbox share. Each of them has
 * an x86_64.h for what only it needs. */
#pragma once

#include <sys/syscall.h>

enum {
    PAGE_BYTES = 4096,
    USER_ADDRESS_BITS = 47, /* of a program's memory */
    SYSCALL_BYTES = 2,      /* the instruction's */
};

/* Calls that newer processors have only in another form, such as ppoll and openat. There these are
 * to be numbers that no call has. */
enum {
    OLD_EPOLL_WAIT = SYS_epoll_wait,
    OLD_OPEN = SYS_open,
    OLD_PAUSE = SYS_pause,
    OLD_PIPE = SYS_pipe,
    OLD_POLL = SYS_poll,
    OLD_SELECT = SYS_select,
    OLD_TIME = SYS_time,
};
