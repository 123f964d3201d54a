#include "capture/dryrun/holders.h"

#include "base/macros.h"
#include "capture/dryrun/resume.h"

#include <utlist.h>

enum {
    /* Between the system call and the call that acquires: Abseil's mutex has seven. */
    MOST_INNER_FRAMES = 14,
    EXPIRIES = 16,
    MOST_WAITERS = 64,
    MOST_BYSTANDERS = 64,
};

struct acquirer {
    struct guest *guest;
    size_t frame; /* that made the call that acquires */
};

/* The frame that its task returns to, or that its thread does. */
static size_t end_of_task(const struct guest *guest)
{
    const struct thread *thread = guest->thread;
    size_t loop =
        thread->pool && !thread->pool->tentative ? guest_find_frame(guest, thread->dispatch) : 0;
    return loop ? loop : guest->startup;
}

static const struct run_result *push_past(struct dry_run *dry, struct guest *guest, size_t frame,
                                          struct run_request *request)
{
    *request = guest_after_call(dry, guest, frame, 1);
    request->stop_slot = guest_return_slot(guest, end_of_task(guest), request);
    request->most_expiries = EXPIRIES;
    sandbox_reset(&dry->sandbox);
    return sandbox_run(&dry->sandbox, request);
}

static bool woke_any(const struct run_result *result)
{
    FOR_EACH(effect, result->effects, result->effect_count)
        if (effect->kind == EFFECT_WOKE)
            return true;
    return false;
}

/* Returning from further in leads back into the same wait, or to a crash. 0 if no frame will do. */
static size_t find_acquiring_frame(struct dry_run *dry, struct guest *guest)
{
    size_t end = MIN(end_of_task(guest), MOST_INNER_FRAMES);
    for (size_t frame = guest->first_own; frame < end; frame++) {
        struct run_request request;
        const struct run_result *result = push_past(dry, guest, frame, &request);
        if (woke_any(result) && result->end != RUN_CRASHED &&
            !guest_waits_again(guest, &request, result))
            return frame;
    }
    return 0;
}

bool may_wait_to_acquire(struct dry_run *dry, struct thread *thread)
{
    struct guest *guest = guest_of(dry, thread);
    return guest && find_acquiring_frame(dry, guest);
}

/* It stops as soon as it has acquired, and so keeps what it got. */
static bool acquires(struct dry_run *dry, const struct acquirer *acquirer)
{
    struct run_request request;
    if (!guest_in_wait(dry, acquirer->guest, &request))
        return false;
    request.stop_slot = guest_return_slot(acquirer->guest, acquirer->frame, &request);
    request.spurious_wake = true;
    return sandbox_run(&dry->sandbox, &request)->end == RUN_RETURNED;
}

static void add_holding(struct dry_run *dry, struct holdings *found, struct thread *holder,
                        struct thread *waiter)
{
    struct holding *holding = ARENA_NEW(&dry->look->snapshot->arena, struct holding);
    *holding = (struct holding){.holder = holder, .waiter = waiter};
    DL_APPEND(found->list, holding);
}

static void note_woken(const struct run_result *result, const struct acquirer *acquirers,
                       size_t count, bool woken[static MOST_WAITERS])
{
    for (size_t i = 0; i < count; i++)
        woken[i] = run_woke(result, acquirers[i].guest->thread->wait.object);
}

static bool waits_beside(const struct thread *a, const struct thread *b)
{
    return wait_object(&a->wait) == wait_object(&b->wait);
}

static void try_acquirer(struct dry_run *dry, const struct acquirer *acquirers, size_t count,
                         const struct acquirer *pushed, struct holdings *found)
{
    struct run_request request;
    struct thread *holder = pushed->guest->thread;
    bool woken[MOST_WAITERS] = {false};
    note_woken(push_past(dry, pushed->guest, pushed->frame, &request), acquirers, count, woken);
    /* What it gives back first goes to itself, or to another in the same line. */
    bool is_repaid = woken[pushed - acquirers] && acquires(dry, pushed);
    struct thread *others[MOST_WAITERS];
    size_t other_count = 0, beside = 0, released_beside = is_repaid;
    for (size_t i = 0; i < count; i++) {
        struct thread *waiter = acquirers[i].guest->thread;
        bool is_beside = waits_beside(waiter, holder);
        beside += is_beside;
        if (waiter == holder || !woken[i] || !acquires(dry, &acquirers[i]))
            continue;
        released_beside += is_beside;
        if (!is_beside)
            others[other_count++] = waiter;
    }
    /* Letting out a whole line is what an event does, such as the end of a load. */
    bool is_event = released_beside == beside && beside > 2;
    if (released_beside > 1 && !is_event)
        add_holding(dry, found, holder, holder);
    FOR_EACH(waiter, others, released_beside ? other_count : 0)
        add_holding(dry, found, holder, *waiter);
}

/* A thread that waits for something else, or sleeps, may hold one too. */
static void try_bystander(struct dry_run *dry, const struct acquirer *acquirers, size_t count,
                          struct guest *guest, struct holdings *found)
{
    size_t frame = find_acquiring_frame(dry, guest);
    if (!frame)
        return;
    struct run_request request;
    bool woken[MOST_WAITERS] = {false};
    note_woken(push_past(dry, guest, frame, &request), acquirers, count, woken);
    for (size_t i = 0; i < count; i++)
        if (woken[i] && acquires(dry, &acquirers[i]))
            add_holding(dry, found, guest->thread, acquirers[i].guest->thread);
}

static bool is_among(const struct thread *thread, const struct acquirer *acquirers, size_t count)
{
    FOR_EACH(acquirer, acquirers, count)
        if (acquirer->guest->thread == thread)
            return true;
    return false;
}

static void try_bystanders(struct dry_run *dry, const struct acquirer *acquirers, size_t count,
                           struct holdings *found)
{
    struct snapshot *snapshot = dry->look->snapshot;
    size_t tried = 0;
    found->is_complete = true;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (!may_be_blocked(thread) || is_among(thread, acquirers, count))
            continue;
        bool can_try = thread->wait.kind != WAIT_NONE && !thread->managed;
        struct guest *guest = can_try && tried++ < MOST_BYSTANDERS ? guest_of(dry, thread) : NULL;
        if (guest)
            try_bystander(dry, acquirers, count, guest, found);
        else
            found->is_complete = false;
    }
}

struct holdings find_holdings(struct dry_run *dry, struct thread *const *waiters, size_t count)
{
    struct acquirer acquirers[MOST_WAITERS];
    size_t known = 0;
    FOR_EACH(waiter, waiters, MIN(count, MOST_WAITERS)) {
        struct guest *guest = guest_of(dry, *waiter);
        size_t frame = guest ? find_acquiring_frame(dry, guest) : 0;
        if (frame)
            acquirers[known++] = (struct acquirer){guest, frame};
    }
    struct holdings found = {0};
    FOR_EACH(acquirer, acquirers, known)
        try_acquirer(dry, acquirers, known, acquirer, &found);
    if (found.list)
        try_bystanders(dry, acquirers, known, &found);
    return found;
}
