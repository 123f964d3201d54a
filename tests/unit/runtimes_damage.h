/* Property tests for a source that reads a runtime's memory. */
#pragma once

#include "capture/threads/source.h"
#include "support/harness.h"

/* Waits until one look shows `workers` blocked in a pool with work queued. Then reads the same host
 * again and again through a seeded mutator: every look must end, and yield a sound snapshot. */
void assert_survives_damage(const struct pool_source *source, struct process *host, int workers);
