/* A JVM's own threads, and who owns its monitors. */
#pragma once

#include "capture/runtimes/jvm/frames.h"
#include "capture/runtimes/runtime.h"

/* A runtime_thread's `handle` is its JavaThread. */
struct java_thread {
    struct object object;  /* its java.lang.Thread, in this look */
    struct object current; /* the same, or the virtual thread that it carries */
    uint64_t task;         /* its number, if it is inside one of an executor; else 0 */
                           /* As of the last walk. They are current if it has not run since. */
    struct java_frames frames;
    uint64_t walked_at_wakeups, walked_in_task;
};

struct jvm {
    struct hotspot vm;
    struct id_table threads;   /* of java_thread, by tid */
    struct id_table resources; /* see resources.c */
    bool started, readable, had_threads;
    struct error why_unreadable;
};

/* Sets each thread's handle, role and name, and whether it is runnable. False if there are none. */
bool java_threads_read(struct jvm *jvm, struct runtime_view *view);
void java_threads_forget(struct jvm *jvm);

/* NULL unless it is a Java thread. */
struct java_thread *java_thread_of(struct jvm *jvm, const struct runtime_thread *thread);
/* Walks its stack, unless that is known. NULL if it is running Java code. */
const struct java_frames *java_thread_frames(struct jvm *jvm, const struct runtime_thread *thread);

/* JDK 19 moved a platform thread's fields into an object of their own. */
struct object thread_fields(struct object thread);
/* The Runnable that it was started with. */
struct object thread_task(struct object thread);
/* Of a java.lang.Thread; NULL unless it is alive, or mounted if it is virtual. */
struct runtime_thread *thread_of_object(struct jvm *jvm, struct runtime_view *view,
                                        struct object thread);

/* Whether it waits to enter a monitor. `*owner` is NULL if that cannot be told. */
bool thread_enters_monitor(struct jvm *jvm, struct runtime_view *view,
                           const struct runtime_thread *thread, struct runtime_thread **owner);
/* The object in whose wait() it is. */
struct object thread_awaited_monitor(struct jvm *jvm, const struct runtime_thread *thread);
/* The class that it waits for `*initialiser` to initialise, or NULL. */
const struct type *thread_awaited_class(struct jvm *jvm, struct runtime_view *view,
                                        const struct runtime_thread *thread,
                                        struct runtime_thread **initialiser);
