/* Which slot belongs to which thread. */
#pragma once

#include "record/record.h"

/* NULL in a thread that is not recorded. Once it is set, every real function has been found. */
extern THREAD_LOCAL struct slot *self;

struct stack_span {
    uintptr_t base;
    size_t reach; /* so much below the base is sure to be the thread's own */
};
extern THREAD_LOCAL struct stack_span own_stack;

/* With no system call, which a sandbox might not survive. */
int own_tid(void);

/* A process that has made no thread has no record, but may be running a task by then. Its one
 * thread writes to a private slot, which slots_move_in() carries over. */
void slots_begin_alone(struct stack_span stack);
/* Before the record is made. False if threads cannot be followed to their end. */
bool slots_prepare(void);
void slots_move_in(void);

/* For a thread that the hook with this frame is about to create. Returns the slot's index, or -1
 * for no room. */
int slot_reserve(uintptr_t routine, uintptr_t argument, uintptr_t frame);
void slot_cancel(struct slot *slot);

/* In the thread itself, which keeps the slot until it ends. */
void slot_enter(struct slot *slot, struct stack_span stack);
