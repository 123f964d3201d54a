/* The JDK's executors, found in the heap by way of their worker threads. */
#pragma once

#include "capture/runtimes/jvm/threads.h"

/* Gives each worker its queue, whose address is that of a java.util.Queue or a ForkJoinPool. */
void executors_read(struct jvm *jvm, struct runtime_view *view);
