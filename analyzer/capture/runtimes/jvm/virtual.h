/* Virtual threads that have no carrier. One that has is seen as its carrier. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

/* Whether the program has ever made a virtual thread. It costs a few reads. */
bool virtual_threads_exist(struct jvm *jvm);

/* Adds them to the snapshot, each with its stack and the kind of its wait, and lists among
 * `jvm->waiters` one of each crowd that waits in one place for one thing. */
void virtual_threads_read(struct jvm *jvm, struct runtime_view *view);

/* Gives the rest of each crowd what has been found out about that one's wait. */
void virtual_threads_share_waits(struct jvm *jvm, struct snapshot *snapshot);
