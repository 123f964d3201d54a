/* A thread that submits to a pool and then waits is taken to wait for that pool. */
#pragma once

#include "pools/inferred/inference.h"

/* Sets each thread's `feeds` and `accepts_on`. */
void edges_note_feeders(const struct inference *inference, struct look_context *look);

/* Gives a need to each such thread that has none. Their waits must be known from their stacks. */
void edges_add(const struct inference *inference, struct look_context *look);
