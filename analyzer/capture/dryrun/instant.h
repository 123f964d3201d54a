/* Memory as it was at one instant, in a host that is not paused.
 *
 * A sandbox copies memory as it needs it, over tens of milliseconds. If a server takes a request
 * meanwhile, its allocator in the copy is half from before and half from after, and crashes. But
 * the next run needs much the same memory as the last, and that can all be read beforehand. */
#pragma once

#include "base/id_table.h"
#include "capture/target/target.h"

/* All zeroes to begin with. */
struct instant {
    struct id_table blocks; /* that runs have needed */
};

/* Adds all of a mapping to them, if there is one and it is small enough. */
void instant_need(struct instant *instant, const struct mapping *mapping);

/* Reads those blocks, as they are at a moment when the thread is in its present wait. */
void instant_take(struct instant *instant, struct target *target, const struct thread *thread);

/* Replaces a piece that has just been read with what was taken, if any was; and notes the need. */
void instant_overlay(struct instant *instant, uint64_t start, uint8_t *bytes, size_t size);

/* Frees what was taken, and forgets the blocks that no run has needed since the last time. */
void instant_drop(struct instant *instant);
