/* Rust fixes no layout for its structs, so they are recognised by what they hold, starting from the
 * two places where a thread keeps what it works for: its thread-locals and its stack. */
#pragma once

#include "threads/memory.h"

/* A copy of some memory. It may run on past the object that it begins with. */
struct words {
    const uint64_t *at;
    size_t count;
};

/* Up to `count` words: fewer if memory ends. */
struct words words_read(struct target *target, struct arena *arena, uint64_t address, size_t count);
bool words_hold(struct words words, uint64_t value);

/* The strong count of the Arc that `value` points to, or 0 if it is none. */
uint64_t arc_count(struct target *target, uint64_t value);

/* Those of a thread's thread-locals that may be pointers. `block` is its pthread_t, which lies
 * above its stack and its static thread-locals. */
struct words thread_locals(struct target *target, struct arena *arena, uint64_t block);
/* Whether an address lies in the outer frames of the thread's own stack. */
bool is_in_outer_frames(uint64_t block, uint64_t address);
