/* Each thread over time: whether it runs at all, and whether it computes. */
#pragma once

#include "watch/evidence.h"

struct pulses {
    struct pulse *by_tid;
    unsigned round;
};

void pulses_deinit(struct pulses *pulses);

/* Inspects the snapshot's threads, drops those that are gone, and sets `still_ms`. A thread that
 * the record shows in the same wait as last time is not inspected again. */
void pulses_take(struct pulses *pulses, struct look_context *look, const struct evidence *evidence,
                 int64_t elapsed_ms);

/* Whether it has lately used, or wanted, more than a quarter of a CPU. */
bool pulses_computes(const struct pulses *pulses, const struct thread *thread);
