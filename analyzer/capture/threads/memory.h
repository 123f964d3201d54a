/* Words and pointers in a target's memory. */
#pragma once

#include "capture/target/target.h"

/* 0 if it cannot be read. */
uint64_t memory_word(struct target *target, uint64_t address);

/* Whether a word could be the address of an object. Reads nothing. */
bool memory_may_be_pointer(uint64_t word);

/* The mapping that holds `address`, or NULL. */
const struct mapping *memory_mapping_at(struct target *target, uint64_t address);

/* Whether `address` is in a file whose base name matches the glob. */
bool memory_is_in(struct target *target, uint64_t address, const char *glob);
