/* Pools of connections, and semaphores: who waits to borrow, and who has borrowed. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

void java_resources_read(struct jvm *jvm, struct runtime_view *view);

/* A resource with an id of its own. NULL if there are too many. */
struct resource *java_resource_add(struct runtime_view *view, const char *name,
                                   const char *library);
