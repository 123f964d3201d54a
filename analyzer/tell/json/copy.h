#pragma once

#include "base/arena.h"
#include "tell/json/schema.h"

/* A deep copy of an object of this shape. Every pointer in it must be in the shape, but for its own
 * `prev` and `next`, which the caller clears. */
void *copy_shape(struct arena *arena, const struct shape *shape, const void *value);
