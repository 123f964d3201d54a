/* The one rule for "everything has stopped": no thread of a process runs, waits for input, or has a
 * timeout that would take it further. A runtime's own threads do not count, as they end no wait of
 * the program's. */
#pragma once

#include "judge/scene.h"

/* Sets each host's `standstill`. */
void standstill_assess(struct scene *scene);

/* Whether a task is blocked, and all has stopped unless some poll can be ended from outside. Only a
 * look that goes deep tells that. */
bool standstill_turns_on_polls(const struct host *host);

/* Whether it is one that nothing is meant to end. A program at rest stands still too, until a
 * signal comes, but then it has no task in hand. */
bool standstill_is_a_hang(const struct host *host);

/* Whether it may go on whatever the other threads of its process do. */
bool wakes_by_itself(const struct waiter *waiter);
