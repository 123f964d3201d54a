/* What threads have lately waited on: all of them together, and each by itself. */
#pragma once

#include "record/slots.h"

/* A condvar, semaphore, futex or eventfd that some thread has waited on. A newer one may take its
 * entry. Threads write here without a lock: the worst that comes of it is a miss. */
struct wake_object {
    uintptr_t address;
    uintptr_t routine; /* of a thread that has waited on it */
    uint32_t offer;    /* the ticket of the worker that woke it last, or 0 */
    uint32_t awaited;  /* the ticket of a worker that waits on it for a result, or 0 */
};

/* Were there one entry for each hash, a queue and a future that collide would hide every hazard
 * between them for as long as the process lives. */
struct wake_pair {
    struct wake_object objects[2];
    uint8_t older; /* the index of the one that was waited on less lately */
} __attribute__((aligned(64)));

enum { WAKE_PAIRS = 512 };
extern HIDDEN struct wake_pair wake_pairs[WAKE_PAIRS];

/* An eventfd is waited on and woken by its number, which no address is like. */
#define DESCRIPTOR_OBJECT(fd) (~(uintptr_t)(unsigned)(fd))

INLINE struct wake_pair *wake_pair_of(uintptr_t object)
{
    return &wake_pairs[spread(object, WAKE_PAIRS)];
}

/* Its entry, if it has one; else that of some other object. */
INLINE struct wake_object *wake_object_of(uintptr_t object)
{
    struct wake_object *objects = wake_pair_of(object)->objects;
    return objects[0].address == object ? &objects[0] : &objects[1];
}

/* Of this thread. Returns the object's entry. */
struct wake_object *remember_wait(struct wait_place wait);
bool has_waited_on(uintptr_t object);
bool has_waited_alike(struct wait_place wait);
