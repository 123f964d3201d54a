/* The loop that a thread of no executor runs, and the queue which that loop takes from. */
#pragma once

#include "runtimes/jvm/threads.h"

bool java_loop_read(struct jvm *jvm, struct runtime_view *view, struct runtime_thread *thread,
                    struct work_loop *loop);
