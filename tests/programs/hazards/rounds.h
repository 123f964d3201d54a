/* A hazard shows only when the threads meet in a certain order, which a loaded machine may prevent
 * for a while. So a faulty load goes on until stdin is closed, and a healthy one for many rounds.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>

#define OWN_FRAME __attribute__((noinline))
#define STAY() __asm__ volatile("" ::: "memory") /* no tail call */

enum { WORKERS = 3, HEALTHY_ROUNDS = 40, STEP_US = 1000 };

/* Pauses between two rounds, so that the workers go idle. */
static inline bool next_round(bool is_faulty)
{
    static int rounds;
    struct pollfd input = {.fd = is_faulty ? 0 : -1, .events = POLLIN, .revents = 0};
    return poll(&input, 1, 2) == 0 && (is_faulty || rounds++ < HEALTHY_ROUNDS);
}
