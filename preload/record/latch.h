/* Latches: where a thread keeps the evidence of a hazard, which can be over in microseconds.
 *
 * A latch is held by a ticket. An open one may be taken away at any time, so each use of a ticket
 * begins with latch_of(). */
#pragma once

#include "record/slots.h"

/* A call site and a depth of stack: nearly always one path through the code, in any thread. */
INLINE uint64_t place_of(uintptr_t frame)
{
    return place_key(frame_caller(frame), own_stack.base - frame);
}

/* How often something has happened at a place, over all threads. Racy counts do no harm. */
struct place_counts {
    uint64_t place;
    uint32_t submits, hits;
    uint32_t last_hit, streak; /* the number of that submit, and how many in a row have hit */
};

struct place_counts *place_counts(uint64_t place);
/* Counts a hit. Two lines of source can share a place, by way of a common helper, so a place is
 * never given up; but ever fewer of its hits are worth a latch. */
bool place_hit_is_due(uint64_t place);

/* A ticket for the calling thread, or 0 if no latch is to be had. */
uint32_t latch_open(void);
/* NULL if the ticket is 0, or its latch has been published, dropped or taken away. */
struct latch *latch_of(uint32_t ticket);
/* The thread that opened it. */
const struct slot *latch_waiter(uint32_t ticket);
/* From now on it is not taken away. */
void latch_hold(uint32_t ticket);
void latch_publish(uint32_t ticket);
void latch_drop(uint32_t ticket);

/* Copies the thread's stack from a hook's frame outwards. */
void latch_copy_stack(uint32_t ticket, enum stack_moment moment, uintptr_t frame);

/* At the end of a wait that the program has said was for a task of the thread's own pool. */
void latch_await(uintptr_t frame, uintptr_t submitted_at);

/* Whether any is held or waits for the analyzer. */
bool latches_unread(void);
/* At exit. The workers of a pool that has only just started may not have idled yet, and only that
 * shows their loop. This gives them a moment to. */
void latches_await_idling(void);
/* At exit, when no more evidence will come. */
void latches_publish_held(void);
