#include "capture/dryrun/drain.h"

#include "base/macros.h"

enum {
    LONG_RUN_CPU_MS = 300, /* enough for MOST_TAKES */
    MOST_LEAVERS = 64,
    EXPIRIES_A_TAKE = 4,
};

uint64_t wait_object(const struct wait *wait)
{
    return wait->object ? futex_object(wait->object) : (uint64_t)wait->fd + 1;
}

uint64_t end_object(const struct run_result *result)
{
    if (result->wait == GUEST_SLEEP)
        return 0;
    return result->wait == GUEST_FUTEX ? futex_object(result->wait_object)
                                       : result->wait_object + 1;
}

uint64_t drain_listener(struct dry_run *dry, const struct run_result *result,
                        struct descriptor *listener)
{
    FOR_EACH(effect, result->effects, result->fed_by_socket ? result->effect_count : 0)
        if (effect->kind == EFFECT_SERVED &&
            target_describe_fd(dry->look->target, (int)effect->subject, listener) &&
            listener->kind == DESCRIPTOR_LISTENER && listener->pending > 0)
            return effect->subject + 1;
    return 0;
}

bool drainer_init(struct drainer *drainer, struct dry_run *dry, struct guest *guest,
                  uint64_t return_address)
{
    size_t frame = guest ? guest_find_frame(guest, return_address) : 0;
    const struct dispatch *dispatch = frame ? dispatch_at(dry, return_address) : NULL;
    if (dispatch)
        *drainer = (struct drainer){dry, guest, frame, .dispatch = *dispatch};
    return dispatch;
}

static void add_result(struct drain *drain, const struct run_result *result)
{
    if (result->takes > drain->takes)
        drain->first_task = result->first_task;
    drain->result = result;
    drain->end = result->end;
    drain->takes += result->takes;
    drain->fed_by_socket |= result->fed_by_socket;
    drain->fed_by_pipe |= result->fed_by_pipe;
}

struct drain drain_queue(const struct drainer *drainer, unsigned stack, uint32_t most_takes)
{
    struct guest *guest = drainer->guest;
    struct sandbox *sandbox = &drainer->dry->sandbox;
    struct drain drain = {.request = guest_after_call(drainer->dry, guest, drainer->frame,
                                                      drainer->in_place ? STACK_IN_PLACE : stack)};
    struct run_request *request = &drain.request;
    request_set_dispatch(request, &drainer->dispatch, DISPATCH_SKIP, most_takes);
    if (most_takes > MOST_TAKES / 8)
        request->cpu_ms = LONG_RUN_CPU_MS;
    if (drainer->is_known_long)
        request->trapped_takes = 0;
    if (drainer->waits_out)
        request->most_expiries = EXPIRIES_A_TAKE * most_takes;
    for (size_t i = 0; i < WATCHED_SLOTS && drainer->frame + i < guest->chain.depth; i++)
        request->watched_sps[i] =
            guest->chain.registers[drainer->frame + i].values[REGISTER_SP] + request->shift;
    uint64_t last_slot = request->stop_slot;
    if (drainer->outer)
        request->stop_slot = guest_return_slot(guest, drainer->outer, request);
    add_result(&drain, sandbox_run(sandbox, request));
    if (drainer->outer && drain.end == RUN_RETURNED) {
        request_continue(request, drain.result);
        request->stop_slot = last_slot;
        add_result(&drain, sandbox_run(sandbox, request));
        drain.only_inside = !drain.result->takes;
    }
    return drain;
}

bool drainer_next_sibling(const struct drainer *drainer, struct drainer *sibling)
{
    struct dry_run *dry = drainer->dry;
    const struct snapshot *snapshot = dry->look->snapshot;
    const struct thread *own = drainer->guest->thread;
    uint64_t dispatch = drainer->guest->chain.calls[drainer->frame].return_address;
    struct thread *thread = sibling->guest ? sibling->guest->thread + 1 : snapshot->threads;
    for (; thread < snapshot->threads + snapshot->thread_count; thread++) {
        bool is_alike =
            thread->dispatch == dispatch || (own->wait_site && thread->wait_site == own->wait_site);
        if (thread != own && is_alike &&
            drainer_init(sibling, dry, guest_of(dry, thread), dispatch)) {
            sibling->in_place = drainer->in_place;
            return true;
        }
    }
    return false;
}

/* Returns how many of them took no task. */
static size_t let_siblings_leave(const struct drainer *drainer, size_t most)
{
    struct drainer sibling = {0};
    size_t gone = 0;
    sandbox_reset(&drainer->dry->sandbox);
    while (gone < most && drainer_next_sibling(drainer, &sibling) &&
           drain_queue(&sibling, MOST_STACKS, 0).end != RUN_OVER_BUDGET)
        gone++;
    return gone;
}

size_t drain_count_leavers(const struct drainer *drainer)
{
    return let_siblings_leave(drainer, MOST_LEAVERS);
}

struct drain drain_afresh(const struct drainer *drainer, uint32_t most_takes)
{
    let_siblings_leave(drainer, drainer->leavers);
    return drain_queue(drainer, 1, most_takes);
}

/* Once a quarter of the sandbox is full, memory is copied page by page, and on a crowded machine
 * the rest would take a minute. So each run goes twice as far, until the next would get there. */
struct drain drain_far(const struct drainer *drainer)
{
    const struct copier *copier = &drainer->dry->sandbox.copier;
    sandbox_reset(&drainer->dry->sandbox);
    uint64_t limit = copier->copied_bytes + SANDBOX_BYTES / 8;
    for (uint32_t most = 4 * FEW_TAKES;; most *= 2) {
        struct drain drain = drain_afresh(drainer, most);
        if (drain.end != RUN_OVER_BUDGET || drain.takes < most || most == MOST_TAKES ||
            copier->copied_bytes > limit)
            return drain;
    }
}
