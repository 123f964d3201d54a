/* This process's record, from its creation to a fork. */
#pragma once

#include "host.h"
#include "record/layout.h"

/* NULL until the process has something to watch. Its tasks and slots are mapped elsewhere. */
extern HIDDEN struct record *record;
extern HIDDEN void *record_parts[RECORD_PARTS];

/* Returns the memfd, for the caller to send and close, or -errno. */
int record_create(void);

/* Makes at least so many slots usable, if there is room, and returns how many are. */
uint32_t record_provide_slots(uint32_t wanted);
void record_provide_tasks(void);
/* Before a sandbox closes, in which growing could kill the host. */
void record_provide_all(void);

/* Of a slot that has been provided. */
INLINE struct slot *record_slot(uint32_t index)
{
    struct slot *part = record_parts[PART_FIRST_SLOTS + index / SLOTS_A_PART];
    return &part[index % SLOTS_A_PART];
}

/* NULL until they have been provided. */
INLINE struct task_entry *record_tasks(void)
{
    return record_parts[PART_TASKS];
}

/* For the child of a fork, which must neither write to its parent's record nor read it. */
void record_disown(void);
