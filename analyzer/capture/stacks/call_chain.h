/* A stack as bare addresses, for the dry run. It needs no symbols, and loads none. */
#pragma once

#include "capture/stacks/stacks.h"
#include "capture/target/architecture.h"

/* Of a deeper stack, the middle is left out. */
enum { CHAIN_FRAMES = 256 };

struct chain_call {
    uint64_t return_address;
    uint64_t function; /* where the calling function starts; 0 if unknown */
    bool is_computed;  /* through a pointer */
    bool is_hook;
};

struct call_chain {
    size_t depth;
    uint64_t hash;
    struct chain_call calls[CHAIN_FRAMES]; /* innermost first */
    struct registers *registers;           /* of each call; or NULL */
};

/* Of an inspected thread, without `registers`. False if it runs, or cannot be unwound. */
bool stacks_call_chain(struct stacks *stacks, const struct thread *thread,
                       struct call_chain *chain);

/* With the registers that each frame has when its callee returns, as far as they were saved on the
 * stack or are in `innermost`, whose pc lies inside the current instruction. `copy` is of the
 * part of the stack that may have changed since, or empty. The registers go in `arena`. */
bool stacks_unwind_registers(struct stacks *stacks, struct registers innermost, struct code copy,
                             struct arena *arena, struct call_chain *chain);

/* The machine code of the function that holds `address`; empty if it has no unwind rules. */
struct code stacks_function_code(struct stacks *stacks, uint64_t address);
