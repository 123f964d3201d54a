/* The loop that a thread of no executor runs, and the queue which that loop takes from. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

/* An executor may only lend its threads to such loops. While it has nothing queued, they are taken
 * out of it, and so become workers of the loop's queue. */
void java_loops_release_hosts(struct jvm *jvm, struct runtime_view *view);

bool java_loop_read(struct jvm *jvm, struct runtime_view *view, struct runtime_thread *thread,
                    struct work_loop *loop);
