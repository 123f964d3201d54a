/* glibc's descriptors of threads, by the layout that it publishes for debuggers. They tell what a
 * thread was started for even while it runs and has no stack to unwind. */
#pragma once

#include "threads/look_context.h"

struct pthread_layout {
    uint64_t lists[2]; /* of threads on glibc's stacks, and on their own */
    uint32_t link, tid, start_routine, specific;
};

struct pthread_birth {
    uint64_t self; /* its pthread_t, which is also where its stack ends; 0 if unknown */
    uint64_t routine, argument;
};

/* False unless the process runs on a shared glibc 2.34 or later. */
bool pthreads_find_layout(struct look_context *look, struct pthread_layout *layout);

/* Visits the threads, newest first, until `visit` returns false. */
void pthreads_walk(struct look_context *look, const struct pthread_layout *layout,
                   bool (*visit)(void *context, pid_t inner_tid, const struct pthread_birth *birth),
                   void *context);

enum { MAX_ROOTS = 65 };

/* The pointers that a library may keep for a thread: its argument and its thread-specific data. */
size_t pthreads_roots(struct target *target, const struct pthread_layout *layout,
                      const struct pthread_birth *birth, uint64_t roots[static MAX_ROOTS]);
