/* Names for a pool that is known only by its threads. */
#pragma once

#include "pools/native/groups/anatomy.h"
#include "pools/source.h"

/* The name of a thread without its number; NULL if it has merely inherited one. */
const char *naming_thread(struct look_context *look, const struct thread *thread);

/* The name of its threads if they have their own, or else of its loop. */
const char *naming_pool(struct look_context *look, const struct thread *worker,
                        const struct anatomy *anatomy);

/* NULL unless the loop is that of a well-known library. */
const char *naming_library(const struct anatomy *anatomy);

/* Numbers the pools from index `first` on that share a name, in the order of their threads. */
void naming_tell_apart(struct snapshot *snapshot, size_t first);
