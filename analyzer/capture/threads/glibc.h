/* glibc's locks, semaphores and joins, read from the memory that a thread waits on. Each is checked
 * field by field, so that these also recognise a wait whose frames have no names. */
#pragma once

#include "capture/threads/look_context.h"

enum { SMALLEST_STACK = 16 << 10 };

/* The inner tid of the thread that holds the mutex, or the rwlock for writing; else 0. */
pid_t glibc_lock_owner(struct target *target, const struct thread *waiter);

/* The live thread that `waiter` joins, or NULL. */
struct thread *glibc_join_target(struct look_context *look, const struct thread *waiter);

/* A thread's descriptor, which its thread pointer points at, lies at the top of its stack and
 * begins with its own address. These return it, or 0: from an address on the stack, and from
 * nothing. */
uint64_t glibc_thread_above(struct target *target, uint64_t address, pid_t inner_tid);
uint64_t glibc_find_thread(struct target *target, pid_t inner_tid);
/* Of the thread with this descriptor; 0 if it is none. */
uint64_t glibc_thread_pointer(struct target *target, uint64_t descriptor);

/* WAIT_LOCK, WAIT_JOIN or WAIT_SEMAPHORE; or WAIT_NONE if the memory is none of them. */
enum wait_kind glibc_wait_kind(struct look_context *look, const struct thread *waiter);
