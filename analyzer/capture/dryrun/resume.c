#include "capture/dryrun/resume.h"

enum {
    NS_PER_MS = 1000000,
    /* A minute of tries a few milliseconds apart. */
    MOST_RETRIES = 20000,
    RETRY_CPU_MS = 20,
};

#define ENDLESS_NS (ENDLESS_TIMEOUT_S * INT64_C(1000) * NS_PER_MS)

static void stop_with_task(const struct guest *guest, struct run_request *request)
{
    size_t frame = guest_find_frame(guest, guest->thread->dispatch);
    if (frame)
        request->stop_slot = guest_return_slot(guest, frame, request);
}

bool resume_request(struct dry_run *dry, struct guest *guest, struct run_request *request)
{
    if (!guest_in_wait(dry, guest, request))
        return false;
    stop_with_task(guest, request);
    return true;
}

struct run_request resume_request_past_libc(struct dry_run *dry, struct guest *guest)
{
    struct run_request request = guest_after_call(dry, guest, guest->first_own, STACK_IN_PLACE);
    request.frames_start = request.frames_end = 0; /* a task may have left its result there */
    stop_with_task(guest, &request);
    return request;
}

enum departure departure_of(const struct guest *guest, const struct run_request *request,
                            const struct run_result *result)
{
    const struct wait *wait = &guest->thread->wait;
    if (result->end == RUN_RETURNED || result->end == RUN_EXITED)
        return DEPARTURE_LEAVES;
    if (result->end != RUN_WAITS)
        return result->is_cut_short ? DEPARTURE_UNKNOWN : DEPARTURE_STRAYS;
    /* A loop with timeouts may retry in several places. */
    if (guest_waits_again(guest, request, result) ||
        (wait->expires && (result->wait_expires || result->wait_object == wait->object)))
        return DEPARTURE_STAYS;
    /* A condition variable's waiter needs its mutex even to find that it must wait again. */
    return result->wait_is_lock ? DEPARTURE_UNKNOWN : DEPARTURE_LEAVES;
}

static const struct run_result *expire(struct dry_run *dry, struct run_request *request,
                                       bool frozen_clock)
{
    request->most_expiries = MOST_RETRIES;
    request->horizon_ns = ENDLESS_NS;
    request->cpu_ms = RETRY_CPU_MS;
    request->frozen_clock = frozen_clock;
    sandbox_reset(&dry->sandbox);
    return sandbox_run(&dry->sandbox, request);
}

/* A minute of tries a microsecond apart cannot be run through, so the clock is put forward. */
static enum wait_outlook outlook_in_a_minute(struct dry_run *dry, const struct guest *guest,
                                             struct run_request *request)
{
    struct sandbox *sandbox = &dry->sandbox;
    request->most_expiries = FEW_EXPIRIES;
    sandbox_reset(sandbox);
    sandbox->monotonic_ns += ENDLESS_NS;
    sandbox->realtime_ns += ENDLESS_NS;
    const struct run_result *result = sandbox_run(sandbox, request);
    sandbox->monotonic_ns -= ENDLESS_NS;
    sandbox->realtime_ns -= ENDLESS_NS;
    if (departure_of(guest, request, result) == DEPARTURE_LEAVES)
        return OUTLOOK_ENDS;
    return result->is_cut_short ? OUTLOOK_UNKNOWN : OUTLOOK_RETRIES;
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
        return result->elapsed_ns < ENDLESS_NS ? outlook_in_a_minute(dry, guest, &request)
                                               : OUTLOOK_RETRIES;
    if (departure_of(guest, &request, result) != DEPARTURE_LEAVES)
        return OUTLOOK_UNKNOWN;
    if (result->elapsed_ns < dry->look->stall_ms * NS_PER_MS)
        return OUTLOOK_ENDS_SOON;
    if (guest->thread->wait.kind != WAIT_SLEEP || result->expiries < 2)
        return OUTLOOK_ENDS;
    result = expire(dry, &request, true);
    return departure_of(guest, &request, result) == DEPARTURE_LEAVES ? OUTLOOK_STEPS : OUTLOOK_ENDS;
}
