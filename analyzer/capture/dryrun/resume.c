#include "capture/dryrun/resume.h"

enum {
    NS_PER_MS = 1000000,
    /* A minute of tries a few milliseconds apart. */
    MOST_RETRIES = 20000,
    RETRY_CPU_MS = 100,
};

bool resume_request(struct dry_run *dry, struct guest *guest, struct run_request *request)
{
    if (!guest_in_wait(dry, guest, request))
        return false;
    size_t frame = guest_find_frame(guest, guest->thread->dispatch);
    if (frame)
        request->stop_slot = guest_return_slot(guest, frame, request);
    return true;
}

bool has_left_wait(const struct guest *guest, const struct run_request *request,
                   const struct run_result *result, bool was_woken)
{
    if (result->end == RUN_RETURNED || result->end == RUN_EXITED)
        return true;
    if (result->end != RUN_WAITS)
        return was_woken;
    /* A condition variable's waiter needs its mutex even to find that it must wait again, and a
     * loop may retry in several places. */
    return !guest_waits_again(guest, request, result) && !result->wait_is_lock &&
           !(guest->thread->wait.expires &&
             (result->wait_expires || result->wait_object == guest->thread->wait.object));
}

static const struct run_result *expire(struct dry_run *dry, struct run_request *request,
                                       bool frozen_clock)
{
    request->most_expiries = MOST_RETRIES;
    request->horizon_ns = (int64_t)ENDLESS_TIMEOUT_S * 1000 * NS_PER_MS;
    request->cpu_ms = RETRY_CPU_MS;
    request->frozen_clock = frozen_clock;
    sandbox_reset(&dry->sandbox);
    return sandbox_run(&dry->sandbox, request);
}

enum wait_outlook wait_outlook(struct dry_run *dry, struct guest *guest)
{
    struct run_request request;
    if (!resume_request(dry, guest, &request))
        return OUTLOOK_UNKNOWN;
    const struct run_result *result = expire(dry, &request, false);
    bool goes_on = result->end == RUN_WAITS ? result->wait_expires : result->end == RUN_OVER_BUDGET;
    bool stays = result->end == RUN_WAITS && !result->wait_expires && result->wait == GUEST_FUTEX &&
                 result->wait_object == guest->thread->wait.object;
    if (stays)
        return OUTLOOK_STAYS;
    if (goes_on && result->expiries > 1)
        return OUTLOOK_RETRIES;
    if (!has_left_wait(guest, &request, result, false))
        return OUTLOOK_UNKNOWN;
    if (result->elapsed_ns < dry->look->stall_ms * NS_PER_MS)
        return OUTLOOK_ENDS_SOON;
    if (guest->thread->wait.kind != WAIT_SLEEP || result->expiries < 2)
        return OUTLOOK_ENDS;
    return has_left_wait(guest, &request, expire(dry, &request, true), false) ? OUTLOOK_STEPS
                                                                              : OUTLOOK_ENDS;
}
