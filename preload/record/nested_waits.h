/* Follows a task from the worker that submits it to the one that runs it, with no knowledge of the
 * queue, by the wakes that pass between the two:
 *
 *     the waiter                        the spare
 *     wakes a sibling    -- offer -->   leaves its idle wait, or starts
 *     waits                             runs the task
 *     is woken           <-- result --  wakes the waiter, before it idles again
 *     goes idle in turn
 *
 * Each copies its stack into one latch at each step. Locks, barriers and pipelines make the same
 * calls, so a latch is only a candidate, which the analyzer judges by those stacks.
 *
 * The inline functions are the hot path, and only tell whether there is anything to follow. */
#pragma once

#include "record/wake_objects.h"

enum wake_kind {
    WAKE_SIGNAL,  /* of a condition variable, or of all that wait on a futex */
    WAKE_ONE,     /* of one that waits on a futex, which is also how a lock is given up */
    WAKE_POST,    /* of a semaphore, which keeps it for a waiter that comes later */
    WAKE_EVENTFD, /* its waiter may be in a poll, and then reads it afterwards */
};

struct following {
    bool is_active;        /* the thread has a part in a latch, or has only just started */
    uintptr_t last_object; /* that it has waited on; 0 while it is active */
    uintptr_t submits_to;  /* the pool, while an adapter's submit lasts */

    /* A call that wakes siblings all the time, and the number of its wakes still to be passed over.
     */
    uintptr_t busy_call;
    uint32_t busy_skips;
};
extern THREAD_LOCAL struct following following;

/* Tells the calls of a hook apart at next to no cost. Only for its body. */
#define WAKE_CALL() (CALLER() ^ CALL_DEPTH())

INLINE bool wake_is_followed(const struct slot *slot, uintptr_t object, uintptr_t call)
{
    const struct wake_object *known = wake_object_of(object);
    if (UNLIKELY(following.is_active))
        return true;
    if (known->address != object)
        return false;
    if (UNLIKELY(known->offer || known->awaited))
        return true;
    if (known->routine != slot->routine)
        return false;
    if (following.busy_call != call || !following.busy_skips)
        return true;
    following.busy_skips--;
    return false;
}

INLINE bool wait_begin_is_followed(uintptr_t object)
{
    return UNLIKELY(following.last_object != object || wake_object_of(object)->address != object);
}

INLINE bool wait_end_is_followed(uintptr_t object)
{
    return UNLIKELY(following.is_active || wake_object_of(object)->offer);
}

/* Only in a thread that has a slot. `frame` is FRAME() of the hook. */
void follow_wake(uintptr_t object, enum wake_kind kind, uintptr_t frame);
void follow_wait_begin(uintptr_t object, uintptr_t frame);
void follow_wait_end(uintptr_t object, bool served, uintptr_t frame);
/* Whether the worker that this thread has woken has since woken that object. */
bool follow_is_result(uintptr_t object);

/* Between the reserving of a slot and the creation. */
void follow_thread_creation(uintptr_t routine, uintptr_t frame);
/* `frame` has the registers that it was started with, and `pool` was its creator's `submits_to`. */
void follow_thread_start(uintptr_t frame, uintptr_t pool);
void follow_thread_end(void);

/* After a submit that an adapter has seen, to a pool whose workers nothing else tells apart. */
void follow_library_submit(uintptr_t pool, uintptr_t frame);

/* A described pool says outright what the wakes of others only suggest. */
void follow_submit(struct pool_entry *own_pool, uintptr_t frame);
void follow_task_start(struct pool_entry *pool);
void follow_task_end(void);
