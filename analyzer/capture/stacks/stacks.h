/* Native stacks and symbols of one target. Equal stacks are one object. Those of threads and copies
 * live until stacks_trim(), and all else, their texts included, as long as the `struct stacks`.
 * Nothing is loaded until it is needed. */
#pragma once

#include "capture/target/target.h"

struct stacks;

/* `debug_dirs` is NULL-terminated, or NULL. It and the target must outlive the result. */
struct stacks *stacks_open(struct target *target, const char *const *debug_dirs);
void stacks_close(struct stacks *stacks);
/* To be called between looks: frees the stacks of threads and copies once there are many. */
void stacks_trim(struct stacks *stacks);

/* Of an inspected thread, from `hook_frame` if it has one. NULL if it cannot be unwound, as when it
 * is running. No frame of libpoolwatch.so shows, except as the name of the call that it hooks. */
const struct stack *stacks_of_thread(struct stacks *stacks, const struct thread *thread);

/* From a copy of a thread's stack that begins at a hook's frame address, which holds the caller's
 * frame pointer and then the return address. */
const struct stack *stacks_of_copy(struct stacks *stacks, uint64_t hook_frame, const void *bytes,
                                   size_t size);

/* The frames, inlined ones included, of the call that returns to `return_address`. */
const struct stack *stacks_of_call(struct stacks *stacks, uint64_t return_address);

/* NULL if unknown. */
const char *stacks_function_at(struct stacks *stacks, uint64_t address);

/* The same from symbols alone, which are far quicker to load than debug information. */
const char *stacks_symbol_at(struct stacks *stacks, uint64_t address);

/* Where the function of a native frame starts, as an address in its ELF file; 0 if unknown. It
 * needs no symbols. */
uint64_t stacks_entry_of(struct stacks *stacks, const struct frame *frame);

/* The address of a symbol in the module that `mapping` belongs to, or 0. For a static symbol,
 * `source_file` may name the file symbol that it must follow; else it is NULL. */
uint64_t stacks_find_symbol(struct stacks *stacks, const struct mapping *mapping, const char *name,
                            const char *source_file);

/* Why stacks so far have been cut short, as one line for a blind caveat: a core's binary is missing
 * or has changed. NULL if nothing is wrong. */
const char *stacks_trouble(const struct stacks *stacks);

/* Names the frames of a saved stack again, from debug files found by build id. */
struct namer;
struct namer *namer_open(const char *const *debug_dirs);
void namer_close(struct namer *namer);
const struct stack *namer_rename(struct namer *namer, const struct stack *saved);
/* The address of a symbol that any loaded module exports, or 0. It loads no debug file. */
uint64_t stacks_find_export(struct stacks *stacks, const char *name);
/* Of the file mapped there, which is opened once for all processes. */
bool stacks_has_section(struct stacks *stacks, const struct mapping *mapping, const char *name);
