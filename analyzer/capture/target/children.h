/* The processes that a thread has started. */
#pragma once

#include "capture/target/target.h"

enum children {
    CHILDREN_NONE,
    CHILDREN_WAITING,
    CHILDREN_RUNNING, /* some thread of theirs, or of their descendants, runs or is ready to */
};

enum children target_children(struct target *target, pid_t tid);
