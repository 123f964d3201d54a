/* A JVM's threads, and who owns its monitors. */
#pragma once

#include "capture/runtimes/jvm/frames.h"
#include "capture/runtimes/runtime.h"

/* A platform thread, or a virtual thread that has no carrier. */
struct java_thread {
    /* These hold for one look. */
    struct thread *thread;
    struct runtime_thread *facts; /* NULL if it is virtual; its `handle` is the JavaThread */
    struct object object;         /* its java.lang.Thread */
    struct object current;        /* the same, or the virtual thread that it carries */
    uint64_t task;                /* its number, if it is inside one of an executor; else 0 */
    struct java_thread *next_waiter;

    /* As of the last walk. They are current if it has not run since, and nothing has moved. */
    struct java_frames frames;
    uint64_t walked_at_wakeups, walked_in_task, epoch;

    /* Of a virtual thread. */
    struct java_thread
        *like;             /* that waits in the same place for the same thing, and stands for it */
    int crowd;             /* how many it stands for, itself included */
    struct pool *carriers; /* of which it needs one, if it is ready to run */
    bool borrows, enters_monitor;
    uint64_t monitor; /* that it enters or waits on */
    uint64_t variables, steps;
};

struct jvm {
    struct hotspot vm;
    struct id_table threads;         /* of java_thread, by tid */
    struct id_table virtual_threads; /* by their Java id, as of the last look that went deep */
    bool started, readable, had_threads;
    struct error why_unreadable;

    /* For one look. */
    struct java_thread *waiters; /* whose waits are to be followed */
    struct id_table claims;      /* see virtual_thread_claiming() */
};

/* Whether the JVM has set up its heap and its interpreter, after which it starts a second thread.
 */
bool java_threads_have_started(struct hotspot *vm);
/* Sets each thread's handle, role and name, and whether it is runnable. False if there are none. */
bool java_threads_read(struct jvm *jvm, struct runtime_view *view);
void java_threads_forget(struct jvm *jvm);
void java_thread_release(void *entry);

/* NULL unless it is a Java thread. */
struct java_thread *java_thread_of(struct jvm *jvm, const struct thread *thread);
/* Walks its stack, unless that is known. NULL if it is running Java code. */
const struct java_frames *java_thread_frames(struct jvm *jvm, struct java_thread *java);

/* The Runnable that it was started with. */
struct object thread_task(struct object thread);
/* Of a java.lang.Thread: itself, or its carrier. NULL if it has ended, or has not been read. */
struct thread *thread_of_object(struct jvm *jvm, struct runtime_view *view, struct object thread);
/* The virtual thread with no carrier that has locked this object, or whose end this latch's
 * synchroniser awaits. Neither records that, so the first call of a look asks every thread. */
struct thread *virtual_thread_claiming(struct jvm *jvm, uint64_t object);

struct object monitor_object(struct hotspot *vm, uint64_t monitor);
/* The monitor that it waits to enter, or 0. */
uint64_t thread_entered_monitor(struct jvm *jvm, const struct java_thread *java);
/* NULL if that cannot be told. */
struct thread *monitor_owner(struct jvm *jvm, uint64_t monitor, const struct java_thread *waiter);
/* The object in whose wait() it is. */
struct object thread_awaited_monitor(struct jvm *jvm, const struct java_thread *java);
/* The class that it waits for `*initialiser` to initialise, or NULL. */
const struct type *thread_awaited_class(struct jvm *jvm, struct runtime_view *view,
                                        const struct java_thread *java,
                                        struct thread **initialiser);
