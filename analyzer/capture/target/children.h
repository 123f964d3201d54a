/* The processes that a thread has started. */
#pragma once

#include "capture/target/target.h"

enum children {
    CHILDREN_NONE,
    CHILDREN_WAITING,
    CHILDREN_RUNNING, /* some thread of theirs, or of their descendants, runs or is ready to */
};

enum children target_children(struct target *target, pid_t tid);

/* Turns the ids by which the target knows some of its descendants into the analyzer's.
 * False if one is not found, or the target is not live. */
bool target_find_descendants(struct target *target, pid_t *ids, size_t count);
