#include "capture/dryrun/holders.h"

#include "base/macros.h"
#include "capture/dryrun/resume.h"

#include <utlist.h>

enum {
    /* Between the system call and the call that acquires: Abseil's mutex has seven. */
    MOST_INNER_FRAMES = 14,
    MOST_WAITERS = 64,
    MOST_BYSTANDERS = 64,
};

struct acquirer {
    struct guest *guest;
    size_t frame;  /* that made the call that acquires; 0 if none did */
    bool is_woken; /* by the latest push */
};

struct search {
    struct dry_run *dry;
    struct acquirer acquirers[MOST_WAITERS];
    size_t count;
    struct holdings found;
};

/* The frame that its task returns to, or that its thread does. */
static size_t end_of_task(const struct guest *guest)
{
    const struct thread *thread = guest->thread;
    size_t loop =
        thread->pool && !thread->pool->tentative ? guest_find_frame(guest, thread->dispatch) : 0;
    return loop ? loop : guest->startup;
}

/* Returns whether it woke anything, and came to no harm. */
static bool push_past(struct search *search, struct acquirer pushed)
{
    struct sandbox *sandbox = &search->dry->sandbox;
    struct run_request request = guest_after_call(search->dry, pushed.guest, pushed.frame, 1);
    request.stop_slot = guest_return_slot(pushed.guest, end_of_task(pushed.guest), &request);
    request.most_expiries = 2 * FEW_EXPIRIES;
    sandbox_reset(sandbox);
    const struct run_result *result = sandbox_run(sandbox, &request);
    search->found.is_complete &= !result->is_cut_short;
    FOR_EACH(acquirer, search->acquirers, search->count)
        acquirer->is_woken = run_woke(result, acquirer->guest->thread->wait.object);
    FOR_EACH(effect, result->effects, result->effect_count)
        if (effect->kind == EFFECT_WOKE)
            return result->end != RUN_CRASHED && !guest_waits_again(pushed.guest, &request, result);
    /* Held up by a lock, it has not come to give anything back. */
    search->found.is_complete &= departure_of(pushed.guest, &request, result) != DEPARTURE_UNKNOWN;
    return false;
}

/* Returning from further in leads back into the same wait, or to a crash. */
static struct acquirer find_acquiring_frame(struct search *search, struct thread *thread)
{
    struct acquirer acquirer = {.guest = guest_of(search->dry, thread)};
    bool was_complete = search->found.is_complete;
    search->found.is_complete &= acquirer.guest != NULL;
    if (!acquirer.guest)
        return acquirer;
    size_t end = MIN(end_of_task(acquirer.guest), MOST_INNER_FRAMES);
    for (acquirer.frame = acquirer.guest->first_own; acquirer.frame < end; acquirer.frame++) {
        if (push_past(search, acquirer)) {
            search->found.is_complete = was_complete;
            return acquirer;
        }
    }
    return (struct acquirer){0};
}

enum acquiring waits_to_acquire(struct dry_run *dry, struct thread *thread)
{
    struct search search = {dry, .found.is_complete = true};
    if (find_acquiring_frame(&search, thread).frame)
        return ACQUIRING_PERHAPS;
    return search.found.is_complete ? ACQUIRING_NO : ACQUIRING_UNKNOWN;
}

/* If it is woken, it is resumed. It stops as soon as it has acquired, and so keeps what it got. */
static bool acquires(struct search *search, const struct acquirer *acquirer)
{
    struct run_request request;
    if (!acquirer->is_woken)
        return false;
    if (!guest_in_wait(search->dry, acquirer->guest, &request))
        return search->found.is_complete = false;
    request.stop_slot = guest_return_slot(acquirer->guest, acquirer->frame, &request);
    request.spurious_wake = true;
    const struct run_result *result = sandbox_run(&search->dry->sandbox, &request);
    search->found.is_complete &= !result->is_cut_short;
    return result->end == RUN_RETURNED;
}

static void add_holding(struct search *search, struct thread *holder, struct thread *waiter)
{
    struct holding *holding = ARENA_NEW(&search->dry->look->snapshot->arena, struct holding);
    *holding = (struct holding){.holder = holder, .waiter = waiter};
    DL_APPEND(search->found.list, holding);
}

static void try_acquirer(struct search *search, const struct acquirer *pushed)
{
    struct thread *holder = pushed->guest->thread, *others[MOST_WAITERS];
    push_past(search, *pushed);
    /* What it gives back first goes to itself, or to another in the same line. */
    size_t other_count = 0, beside = 0, released_beside = acquires(search, pushed);
    FOR_EACH(acquirer, search->acquirers, search->count) {
        struct thread *waiter = acquirer->guest->thread;
        bool is_beside = wait_object(&waiter->wait) == wait_object(&holder->wait);
        beside += is_beside;
        if (waiter == holder || !acquires(search, acquirer))
            continue;
        released_beside += is_beside;
        if (!is_beside)
            others[other_count++] = waiter;
    }
    /* Letting out a whole line is what an event does, such as the end of a load. */
    bool is_event = released_beside == beside && beside > 2;
    if (released_beside > 1 && !is_event)
        add_holding(search, holder, holder);
    FOR_EACH(waiter, others, released_beside ? other_count : 0)
        add_holding(search, holder, *waiter);
}

static bool is_acquirer(const struct search *search, const struct thread *thread)
{
    FOR_EACH(acquirer, search->acquirers, search->count)
        if (acquirer->guest->thread == thread)
            return true;
    return false;
}

/* A thread that waits for something else, or sleeps, may hold one too. */
static void try_bystanders(struct search *search)
{
    struct snapshot *snapshot = search->dry->look->snapshot;
    size_t tried = 0;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        if (!may_be_blocked(thread) || is_acquirer(search, thread))
            continue;
        if (thread->wait.kind == WAIT_NONE || thread->managed || tried++ >= MOST_BYSTANDERS)
            search->found.is_complete = false;
        else if (find_acquiring_frame(search, thread).frame)
            FOR_EACH(acquirer, search->acquirers, search->count)
                if (acquires(search, acquirer))
                    add_holding(search, thread, acquirer->guest->thread);
    }
}

struct holdings find_holdings(struct dry_run *dry, struct thread *const *waiters, size_t count)
{
    struct search search = {dry, .found.is_complete = true};
    FOR_EACH(waiter, waiters, MIN(count, MOST_WAITERS)) {
        struct acquirer acquirer = find_acquiring_frame(&search, *waiter);
        if (acquirer.frame)
            search.acquirers[search.count++] = acquirer;
    }
    FOR_EACH(acquirer, search.acquirers, search.count)
        try_acquirer(&search, acquirer);
    if (search.found.list)
        try_bystanders(&search);
    return search.found;
}
