/* What a method's bytecodes show: whether it is a loop that waits for work, and what a lambda runs.
 */
#pragma once

#include "capture/runtimes/jvm/methods.h"

/* How far calls from a loop to methods of its own class are followed. */
enum { MAX_HELPER_DEPTH = 2 };

/* A place in a method, and the loop that it lies in. */
struct loop_site {
    bool in_loop; /* or before one: a worker often runs its first task ahead of its loop */
    bool takes;   /* the loop waits to take from a queue, itself or in a method of its class */
    bool selects; /* likewise, for descriptors */
    bool retries; /* it asks whether a future is done, or tries to take a lock */
    bool method_selects; /* anywhere, in the loop or not */
    /* Where the queue is: the field that is loaded last before the call, or else a variable. */
    const char *queue_field;
    int queue_variable; /* -1 if unknown */
};

const struct loop_site *bytecode_loop_at(struct hotspot *vm, const struct java_method *method,
                                         int index);

/* The name of a task's class, or for a lambda that of the method which it calls. */
const char *bytecode_task_name(struct hotspot *vm, const struct type *type);
