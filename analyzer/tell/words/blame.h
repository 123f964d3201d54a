/* Which frame a report marks. */
#pragma once

#include "judge/finding.h"

/* The innermost frame of the user's own code that is more than a wrapper around a wait, such as
 * pool_wait() or Future::get(). NULL only if the stack is empty. */
const struct frame *blamed_frame(const struct stack *stack);

/* For threads that wait for a lock within a library call that they made from the same function, as
 * when a parallel loop runs a stolen task: the frame that made that call. Otherwise NULL. */
const struct frame *reentering_frame(const struct waiters *waiters);

bool waiters_include(const struct waiters *waiters, pid_t tid);
bool party_waits_for_a_lock(const struct party *party);
/* Does the cause's first group wait for a lock that one of these threads holds? */
bool owns_awaited_lock(const struct finding *finding, const struct waiters *waiters);

/* The threads whose code must change; NULL if none is known. */
const struct waiters *guilty_waiters(const struct finding *finding);
/* The last step of the chain that waits in the user's own code, or NULL. */
const struct step *guilty_step(const struct finding *finding);
/* The blamed frame of that step, or else of those threads; NULL if there is no line or function to
 * blame. */
const struct frame *finding_culprit(const struct finding *finding);
