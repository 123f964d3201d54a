/* Where the tasks that wait in a stalled pool were submitted. */
#pragma once

#include "pools/source.h"
#include "threads/record_cache.h"

/* May read the whole table of tasks. */
void origins_count(const struct record_cache *records, struct look_context *look);
