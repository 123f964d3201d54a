/* A hazard can be over in microseconds, so the thread keeps the evidence itself, with its stack.
 * What it keeps are candidates: only the analyzer knows which threads form a pool. */
#pragma once

#include "record/slots.h"

/* At the end of a wait that the program has said was for a task of the thread's own pool. */
void latch_await(struct slot *slot, uintptr_t frame, uintptr_t submitted_at);

bool latches_unread(void);
