#pragma once

#include "base/arena.h"
#include "tell/json/schema.h"

#include <jansson.h>

/* A new reference. The arena is for passing use. */
json_t *write_shape(struct arena *arena, const struct shape *shape, const void *value);
