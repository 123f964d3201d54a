/* This process's record, from its creation to a fork. */
#pragma once

#include "host.h"
#include "record/layout.h"

/* NULL until the process has something to watch. */
extern HIDDEN struct record *record;

/* Returns the memfd, for the caller to send and close, or -errno. */
int record_create(void);

/* Makes at least so many slots usable, if there is room, and returns how many are. */
uint32_t record_provide_slots(uint32_t wanted);
uint32_t record_slot_count(void);

/* For the child of a fork, which must neither write to its parent's record nor read it. */
void record_disown(void);
