#include "capture/target/backend.h"

#include "base/clock.h"

#include <unistd.h>

enum {
    PAUSE_US = 200,
    /* A poller's turns on a CPU are shorter. */
    LONG_TURN_NS = 300000,
    /* One that stays for longer in another of its waits is not worth waiting for. */
    LONGEST_DETOUR_US = 20000,
};

void target_set_patience(struct target *target, int64_t patience_us)
{
    target->patience_us = patience_us;
}

static bool has_computed(const struct kernel_state *before, const struct kernel_state *now)
{
    return now->run_ns - before->run_ns > LONG_TURN_NS * (1 + now->wakeups - before->wakeups);
}

bool target_await_rest(struct target *target, struct thread *thread,
                       const struct kernel_state *wanted)
{
    const struct kernel_state *now = &thread->kernel;
    if (!target_inspect_thread(target, NULL, thread))
        return false;
    struct kernel_state before = *now;
    int64_t detour_us = 0;
    while (now->state == RUN_RUNNING || (wanted && !kernel_is_in_same_call(now, wanted))) {
        if (target->patience_us <= 0 || detour_us > LONGEST_DETOUR_US || has_computed(&before, now))
            return false;
        int64_t began_us = monotonic_us();
        usleep(PAUSE_US);
        int64_t paused_us = monotonic_us() - began_us;
        target->patience_us -= paused_us;
        uint64_t wakeups = now->wakeups;
        if (!target_inspect_thread(target, NULL, thread))
            return false;
        bool has_stayed = now->state != RUN_RUNNING && now->wakeups == wakeups;
        detour_us = has_stayed ? detour_us + paused_us : 0;
    }
    return true;
}
