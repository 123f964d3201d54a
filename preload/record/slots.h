/* Which slot belongs to which thread. */
#pragma once

#include "record/record.h"

/* NULL in a thread that is not recorded. Once it is set, every real function has been found. */
extern THREAD_LOCAL struct slot *self;
/* So much of the stack below `self->stack_base` is sure to be this thread's own. */
extern THREAD_LOCAL size_t stack_reach;

/* A process that has made no thread has no record, but what it queues before then counts. Its one
 * thread writes to a private slot, which slots_move_in() carries over. */
void slots_begin_alone(uintptr_t stack_base, size_t reach);
void slots_move_in(void);

/* For a thread that is about to be created. NULL if there is no room. */
struct slot *slot_reserve(uintptr_t routine, uintptr_t created_at);
void slot_cancel(struct slot *slot);

/* In the thread itself. */
void slot_enter(struct slot *slot, uintptr_t stack_base, size_t reach);
void slot_leave(void);
