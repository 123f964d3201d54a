/* What the record adds to the kernel's view of one thread. */
#pragma once

#include "capture/threads/look_context.h"
#include "capture/threads/record_cache.h"

/* How much stack a hook and the real function use while they wait. */
enum { LARGEST_HOOKED_CALL = 4096 };

enum wait_kind event_wait_kind(enum event event);

/* Changes whenever the thread gets on with its tasks. */
uint64_t thread_record_progress(const struct thread_record *recorded);

/* Gives the thread its `wait` and `hook_frame`. */
void thread_record_show_wait(const struct thread_record *recorded, struct thread *thread);

/* Gives its stack to a thread that keeps leaving its wait, too briefly to be unwound in place. */
void thread_record_catch_poller(const struct record_cache *records,
                                const struct thread_record *recorded, struct look_context *look,
                                struct thread *thread);

/* Adds the thread as a worker, and its progress to the pool's. */
void thread_record_enlist(const struct thread_record *recorded, struct thread *thread,
                          struct pool *pool, bool idle);
