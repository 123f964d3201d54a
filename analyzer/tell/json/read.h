#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "tell/json/schema.h"

#include <jansson.h>

/* A new object of this shape. Keys that it does not know are skipped. */
void *read_shape(struct arena *arena, const struct shape *shape, const json_t *json,
                 struct error *error);
/* The same, into a value that is there already. */
bool read_shape_into(struct arena *arena, const struct shape *shape, const json_t *json,
                     void *value, struct error *error);
