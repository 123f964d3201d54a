/* Is the guest in a loop that can never end?
 *
 * A worker whose task is cut short may spin where the real one would sleep, as Rust's does on the
 * state that its last wait left. Waiting for SPIN_TICKS in each of a dozen runs would be most of a
 * look. So the guest is single-stepped for a moment. If it twice goes through the same registers
 * and ends with the same memory, it would do so for ever. */
#include "capture/dryrun/stub/stub.h"

static uint64_t first_registers, lap, last_lap; /* hashes */

void spins_begin_probe(ucontext_t *context)
{
    (void)context; /* on a processor that cannot step */
    first_registers = hash_registers(context);
    lap = last_lap = 0;
    start_stepping(context);
}

void spins_note_step(ucontext_t *context, bool is_last)
{
    (void)context;
    uint64_t registers = hash_registers(context);
    lap = hash_number(lap, registers);
    if (!is_last && registers == first_registers) {
        lap = hash_number(lap, memory_hash());
        if (lap == last_lap)
            run_give_up(RUN_SPINS);
        is_last = last_lap;
        last_lap = lap;
        lap = 0;
    }
    if (is_last)
        stop_stepping(context);
}
