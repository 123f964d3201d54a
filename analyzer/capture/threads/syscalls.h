/* The arguments of the system call that a thread waits in. */
#pragma once

#include "capture/threads/look_context.h"

/* Sets an inspected thread's `wait` from its system call. Cheap: it unwinds nothing. */
void native_classify_wait(struct look_context *look, struct thread *thread);

struct futex_call {
    uint64_t address;
    int command;       /* FUTEX_WAIT, FUTEX_LOCK_PI, ... */
    bool shared;       /* between processes */
    uint32_t expected; /* the value that sent the thread to sleep */
};

/* The call that it waits in, also when that goes on as restart_syscall; or -1. */
long syscall_number(struct target *target, const struct thread *thread);

/* False if the thread is not known to be in futex(2). */
bool syscall_futex(struct target *target, const struct thread *thread, struct futex_call *call);

#define NO_TIMEOUT INT64_MAX

/* The interval that the call was given, or what is left until its deadline. */
int64_t syscall_timeout_ms(struct target *target, const struct thread *thread);

/* A wait on more descriptors than this is an event loop, and about none of them in particular. */
enum { FEW_DESCRIPTORS = 4 };

/* What the thread reads, writes, polls or selects on. 0 if nothing, or more than a few. */
size_t syscall_descriptors(struct target *target, const struct thread *thread,
                           int fds[static FEW_DESCRIPTORS]);

/* The address of the path that the thread is opening, or 0. */
uint64_t syscall_path(const struct thread *thread);

/* For people: "waitpid", "flock". NULL unless the wait is a WAIT_SYSTEM that has a name here. */
const char *syscall_name(const struct thread *thread);

bool syscall_is_epoll(const struct thread *thread);
