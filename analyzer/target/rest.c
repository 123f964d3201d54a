#include "target/backend.h"

#include "base/clock.h"

#include <unistd.h>

enum {
    PAUSE_US = 200,
    /* A poller's turns on a CPU are shorter. */
    LONG_TURN_NS = 300000,
};

void target_set_patience(struct target *target, int64_t patience_us)
{
    target->patience_us = patience_us;
}

static bool has_computed(const struct kernel_state *before, const struct kernel_state *now)
{
    return now->run_ns - before->run_ns > LONG_TURN_NS * (1 + now->wakeups - before->wakeups);
}

bool target_await_rest(struct target *target, struct thread *thread)
{
    if (!target_inspect_thread(target, NULL, thread))
        return false;
    struct kernel_state before = thread->kernel;
    while (thread->kernel.state == RUN_RUNNING) {
        if (target->patience_us <= 0 || has_computed(&before, &thread->kernel))
            return false;
        int64_t began_us = monotonic_us();
        usleep(PAUSE_US);
        target->patience_us -= monotonic_us() - began_us;
        if (!target_inspect_thread(target, NULL, thread))
            return false;
    }
    return true;
}
