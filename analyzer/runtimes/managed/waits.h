/* Turns testimony into the waits and needs of a snapshot. */
#pragma once

#include "runtimes/managed/inquiry.h"

/* Whether the thread has not run since. */
bool testimony_is_fresh(const struct testimony *testimony, const struct thread *thread);

/* Sets `wait` and `advice` by the blocking call that the program itself made. */
void waits_name_call(const struct runtime *runtime, struct testimony *testimony);

/* A worker that was woken inside a task, and not just by a timeout, has made progress. */
void waits_track(const struct inquiry *inquiry, struct target *target, struct pool *pools);

/* Gives a thread the stack and the kind of wait of its testimony. */
void waits_describe(const struct inquiry *inquiry, struct thread *thread);

/* Follows waits_describe(). */
void waits_give_needs(const struct inquiry *inquiry, struct look_context *look);
