/* Words and pointers in a target's memory. */
#pragma once

#include "target/target.h"

/* 0 if it cannot be read. */
uint64_t memory_word(struct target *target, uint64_t address);

/* Whether a word could be the address of an object. Reads nothing. */
bool memory_may_be_pointer(uint64_t word);

/* The mapping that holds `address`, or NULL. */
const struct mapping *memory_mapping_at(struct target *target, uint64_t address);

/* Whether `address` is in a file whose base name matches the glob. */
bool memory_is_in(struct target *target, uint64_t address, const char *glob);

/* Whether a C++ object's dynamic type has a mangled name that matches the extended glob. */
bool memory_has_type(struct target *target, uint64_t object, const char *glob);

/* Where an object ends if it is a block from glibc's malloc, and no more than `limit` bytes on. */
uint64_t memory_block_end(struct target *target, uint64_t object, size_t limit);

/* Where the stack that holds `sp` ends, given the thread's pthread_t or 0. */
uint64_t memory_stack_end(struct target *target, uint64_t sp, uint64_t self);

/* The innermost words of a stack, from `sp` towards its end. Returns the count. */
size_t memory_read_stack(struct target *target, uint64_t sp, uint64_t self, uint64_t *words,
                         size_t capacity);
