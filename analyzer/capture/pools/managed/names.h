/* Names for pools that their owners would know. */
#pragma once

#include "facts/snapshot.h"

/* "pool-1-thread-4" gives "pool-1", and "render-12" gives "render". */
const char *name_stem(struct arena *arena, const char *thread_name);

/* Whether the runtime made it up, as it does "Thread-3". */
bool is_default_name(const char *thread_name);

/* "a.b.Pool$Runner.run" gives "Pool", and a function in no class its own name. */
const char *name_of_owner(struct arena *arena, const char *function);
