/* Which threads are workers, and of what. */
#pragma once

#include "pools/inferred/census.h"

/* Fills in a census: contacts, families, each resource's takers, and each worker's home. */
void families_gather(struct census *census);

/* Whether the worker waits for work, rather than within a task, when it waits with this lock. */
bool is_idle_lock(const struct contact *home, const struct tally *lock);

/* Nothing but their way of locking it suggests that the threads are a pool. */
bool is_conjecture(const struct shared_object *resource);
