/* Lets the one thread of the analyzer do other work while a function waits, as for a runtime that
 * is slow to answer. The function runs on a stack of its own, and is set aside in fiber_wait() and
 * nowhere else. So nothing needs a lock, but what fibers share may change during that call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fiber;

/* Waits until `fd` (or -1) is readable or `limit_ms` have passed. It may return sooner. Outside a
 * fiber it simply blocks. */
void fiber_wait(int fd, int64_t limit_ms);

/* Calls `function`. Returns NULL if it has returned, or else the fiber in which it waits. */
struct fiber *fiber_start(void (*function)(void *argument), void *argument);
/* Goes on with it if its wait is over. Returns the same as fiber_start(). */
struct fiber *fiber_resume(struct fiber *fiber);
/* Blocks until its function has returned. NULL is allowed. */
void fiber_finish(struct fiber *fiber);

/* What it waits for: a descriptor or -1, and a time of monotonic_ms(). */
int fiber_awaited_fd(const struct fiber *fiber);
int64_t fiber_due_ms(const struct fiber *fiber);
