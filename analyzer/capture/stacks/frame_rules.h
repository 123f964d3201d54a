/* Steps from a frame to its caller by the unwind rules as libdw reads them. That is for processors
 * with a link register: libunwind 1.6 fails on the rule that marks a signed return address, and
 * reports a step that failed there as the end of the stack. */
#pragma once

#include "base/id_table.h"
#include "capture/stacks/unwinder.h"

/* Zero is empty. */
struct frame_rules {
    struct id_table by_module, by_address;
};

void frame_rules_forget(struct frame_rules *rules);
/* As unwinder_step(). It gives the registers that a call keeps. */
enum step frame_rules_step(struct frame_rules *rules, const struct loaded_module *module,
                           struct stack_memory *stack, struct registers *registers);
