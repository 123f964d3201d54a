/* Where an address lies in a target's memory. */
#pragma once

#include "capture/target/target.h"

/* The mapping that holds `address`, or NULL. */
const struct mapping *memory_mapping_at(struct target *target, uint64_t address);

/* Whether `address` is in a file whose base name matches the glob. */
bool memory_is_in(struct target *target, uint64_t address, const char *glob);
