/* Where the tasks that wait in a stalled pool were submitted. */
#pragma once

#include "capture/threads/record_cache.h"
#include "capture/threads/source.h"

/* May read the whole table of tasks. */
void origins_count(const struct record_cache *records, struct look_context *look);
