/* What a Java thread waits for: a lock's owner, a class, a thread, or a queued or running task. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

void java_waits_read(struct jvm *jvm, struct runtime_view *view);
