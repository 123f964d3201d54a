/* Where the tasks that wait in a stalled pool were submitted. */
#pragma once

#include "pools/recorded/journal.h"
#include "pools/source.h"

/* May read the whole table of tasks. */
void origins_count(const struct journal *journal, struct scene *scene);
