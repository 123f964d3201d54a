/* HotSpot's threads, classes and objects, read from memory. */
#pragma once

#include "runtimes/jvm/structs.h"

struct hotspot {
    struct heap heap; /* first, for its callbacks */
    struct vm_structs structs;
    enum flag_state flags[VM_FLAGS];
    uint64_t class_base;
    uint8_t class_shift;
};

struct java_thread {
    struct thread *thread;
    struct object object; /* its java.lang.Thread */
    bool in_native_code;
};

/* For a JVM that has finished starting; `heap` is initialised. False if its objects cannot be read,
 * and then `flags` may still be known. */
bool hotspot_learn(struct hotspot *vm, struct stacks *stacks, struct error *error);

/* In the snapshot's arena and order. */
struct java_thread *hotspot_threads(struct hotspot *vm, struct snapshot *snapshot, size_t *count);

/* Of a java.lang.Thread; NULL unless it is alive. */
struct thread *hotspot_thread_of(struct hotspot *vm, struct snapshot *snapshot,
                                 struct object thread);

/* Of a java.lang.String; NULL unless it is short and plain ASCII. */
const char *hotspot_text(struct hotspot *vm, struct arena *arena, struct object string);
