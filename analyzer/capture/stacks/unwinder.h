/* libunwind, one frame at a time, reading from our own copies instead of through ptrace. */
#pragma once

#include "capture/stacks/layout.h"
#include "capture/stacks/stack_memory.h"

struct unwinder;

struct unwinder *unwinder_open(void);
void unwinder_close(struct unwinder *unwinder);
/* Must follow any change in what is mapped where. */
void unwinder_forget(struct unwinder *unwinder);

struct function_bounds {
    uint64_t start, end; /* 0 if there are no unwind rules */
};

struct function_bounds unwinder_function_at(struct unwinder *unwinder,
                                            const struct loaded_module *module, uint64_t address);

/* Rules are programs, and a damaged one may loop. This allows the steps that follow enough work for
 * the deepest stack, and for the false starts of a guess; then they fail. */
void unwinder_begin(struct unwinder *unwinder);

enum step { STEP_DONE, STEP_OUTERMOST, STEP_NEEDS_FP, STEP_NEEDS_RETURN, STEP_FAILED };

/* Turns the registers of a frame, whose pc lies inside the instruction that it executes, into those
 * of its caller. Of these, only the ones that are `wanted` are known afterwards. */
enum step unwinder_step(struct unwinder *unwinder, const struct loaded_module *module,
                        struct stack_memory *stack, struct registers *registers, uint64_t wanted);
