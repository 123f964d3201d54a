/* Pools of connections, and semaphores: who waits to borrow, and who has borrowed. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

void java_resources_read(struct jvm *jvm, struct runtime_view *view);
