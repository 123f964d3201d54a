#include "capture/dryrun/queue.h"

#include "base/macros.h"
#include "capture/dryrun/sharing.h"

enum {
    /* No pool has this many between its start and its tasks. */
    MOST_FRAMES_TRIED = 40,
    /* For a loop that shows no sign of a queue, and so most likely never ends. */
    MANY_TAKES = 1 << 17,
    /* A lock that is held half of the time is free in one of so many copies, 15 times in 16. */
    MOST_COPIES = 4,
};

struct candidate {
    struct drainer drainer;
    bool is_known; /* to be a dispatch */
    bool is_brief;
};

static const struct chain_call *call_of(const struct candidate *candidate)
{
    return &candidate->drainer.guest->chain.calls[candidate->drainer.frame];
}

static bool calls_through_pointer(const struct candidate *candidate)
{
    return call_of(candidate)->is_computed &&
           candidate->drainer.frame > candidate->drainer.guest->first_own;
}

/* Taking a task as a rule changes the memory that held it. Going round in circles does not. */
static bool consumes_memory(const struct drain *drain)
{
    return drain->result->changed_words >= drain->takes / 2;
}

static struct drain drain_briefly(struct candidate *candidate)
{
    struct drain drain = drain_afresh(&candidate->drainer, FEW_TAKES);
    /* Some loops keep pointers into their stack, or check how much of it is left. */
    if ((drain.end == RUN_CRASHED && !drain.takes) || (drain.end == RUN_SPINS && drain.takes)) {
        candidate->drainer.in_place = true;
        drain = drain_afresh(&candidate->drainer, FEW_TAKES);
    }
    return drain;
}

/* Of a run that has not come to an end. Returns the longest one, and sets `more` if that has shown
 * a queue and yet not its end. */
static struct drain drain_further(const struct candidate *candidate, struct drain brief,
                                  struct queue_sample *sample)
{
    bool consumes = consumes_memory(&brief);
    /* Where several threads make one direct call, their queue may be a mere count of jobs. */
    struct drainer sibling = {0};
    if (!consumes && !candidate->is_known && !calls_through_pointer(candidate) &&
        !(brief.result->changed_words && drainer_next_sibling(&candidate->drainer, &sibling)))
        return brief;
    struct drain second = drain_queue(&candidate->drainer, 2, 1);
    sample->head_moves = second.takes && second.first_task != brief.first_task;
    /* A ring of pointers changes nothing but its index. So does a loop that draws random numbers.
     */
    bool is_ring = candidate->is_known && sample->head_moves;
    sample->more = consumes || is_ring;
    sample->is_brief = sample->more && candidate->is_brief;
    if (sample->is_brief)
        return brief;
    struct drain full = sample->more ? drain_far(&candidate->drainer)
                                     : drain_afresh(&candidate->drainer, MANY_TAKES);
    if (full.takes < brief.takes)
        return brief;
    sample->more = full.end == RUN_OVER_BUDGET && (is_ring || consumes_memory(&full));
    return full;
}

static void note_idle_place(const struct drainer *drainer, const struct run_result *result,
                            struct queue_sample *sample)
{
    const struct call_chain *chain = &drainer->guest->chain;
    sample->idles = true;
    sample->idle_wait = result->wait;
    sample->idle_sp = result->thread.registers[REGISTER_SP];
    sample->idle_object = end_object(result);
    for (size_t i = 0; i < WATCHED_SLOTS && drainer->frame + i < chain->depth; i++) {
        const struct chain_call *call = &chain->calls[drainer->frame + i];
        if (result->watched_words[i] != call->return_address) {
            sample->idle_call = result->watched_words[i];
            sample->idle_function = call->function;
        }
    }
}

/* The guest has arrived at the barrier once already. Arriving again can open it, for one round. */
static bool passed_own_barrier(const struct guest *guest, const struct drain *drain)
{
    const struct wait *wait = &guest->thread->wait;
    return drain->takes == 1 && drain->end == RUN_WAITS &&
           end_object(drain->result) == wait_object(wait) && run_woke(drain->result, wait->object);
}

/* How many of the tasks that the last run took are gone for a second. Going back to idle twice
 * upsets some loops. Then a run that takes one task only must leave one less. */
static uint32_t shared_takes(const struct drainer *drainer, uint32_t takes)
{
    uint32_t most_takes = takes < FEW_TAKES ? takes : MOST_TAKES;
    struct drain second = drain_queue(drainer, 2, most_takes);
    if (second.end == RUN_WAITS || second.takes)
        return takes - MIN(second.takes, takes);
    drain_afresh(drainer, 0);
    return drain_queue(drainer, 2, most_takes).takes < takes ? takes : 0;
}

/* Threads that call one function as fast as a rate limiter lets them use up its tokens just as
 * workers use up tasks. But tokens come back with time alone, and tasks do not. */
static bool refills_with_time(struct drainer drainer, uint32_t takes)
{
    drainer.waits_out = true;
    uint32_t most = takes + 8 * FEW_TAKES; /* more words than a loop's own buffers have */
    struct drain drain = drain_afresh(&drainer, most);
    return drain.takes >= most && !drain.result->targets[1].count && !consumes_memory(&drain);
}

/* Of a run that has come to an end. */
static void count_takes(const struct candidate *candidate, const struct drain *drain,
                        struct queue_sample *sample)
{
    const struct run_result *result = drain->result;
    bool waits = drain->end == RUN_WAITS;
    if (waits && !drain->only_inside)
        note_idle_place(&candidate->drainer, result, sample);
    sample->effect_count = result->effect_count;
    bool pauses = waits && result->wait_expires && result->wait <= GUEST_SLEEP;
    struct descriptor accepted_from;
    uint64_t listener = drain_listener(candidate->drainer.dry, result, &accepted_from);
    if (drain->takes) {
        sample->queued = shared_takes(&candidate->drainer, drain->takes);
        if (sample->idles && calls_through_pointer(candidate) && sample->idle_wait == GUEST_FUTEX)
            sample->batched = drain->takes - sample->queued;
    } else if (waits && listener) {
        /* A connection is waiting work even where the loop, having accepted it, stops short of the
         * dispatch: the task may be written into the loop, with several waits of its own. */
        sample->queued = accepted_from.pending;
        sample->idle_wait = GUEST_ACCEPT;
        sample->idle_call = 0;
    }
    if (listener && sample->idle_wait != GUEST_POLL)
        sample->idle_object = listener;
    sample->has_no_queue = pauses && sample->queued && drain->takes < FEW_TAKES &&
                           refills_with_time(candidate->drainer, drain->takes);
}

/* NULL if the run ended as a worker does that finds no more work: it waits, spins or leaves. */
static const char *doubt_about(const struct drain *drain)
{
    const struct run_result *result = drain->result;
    if (drain->end == RUN_WAITS && result->wait_is_lock)
        return "its lock was held";
    if (drain->end == RUN_WAITS && result->wait_object >= SANDBOX_BLANKS &&
        result->wait_object < SANDBOX_HEAP)
        return "a worker's registers could not be read";
    if (drain->end == RUN_CRASHED || drain->end == RUN_UNSUPPORTED)
        return "a worker's copy could not go on";
    return drain->end == RUN_OVER_BUDGET ? "a worker's copy came to no end" : NULL;
}

static struct queue_sample sample_at(struct candidate candidate)
{
    struct guest *guest = candidate.drainer.guest;
    struct drain drain = drain_briefly(&candidate);
    struct queue_sample sample = {call_of(&candidate)->return_address,
                                  call_of(&candidate)->function, candidate.drainer.in_place,
                                  .is_on_fiber = guest->is_on_fiber};
    if (drain.end == RUN_OVER_BUDGET && drain.takes)
        drain = drain_further(&candidate, drain, &sample);
    if ((!drain.takes && guest_waits_again(guest, &drain.request, drain.result)) ||
        passed_own_barrier(guest, &drain))
        return (struct queue_sample){0};
    sample.first_task = drain.first_task;
    sample.fed_by_pipe = drain.fed_by_pipe;
    sample.doubt = sample.more ? NULL : doubt_about(&drain);
    sample.met_lock = drain.end == RUN_WAITS && drain.result->wait_is_lock;
    /* Code that has been lied to often gets one step further before it gives up. */
    bool is_derailed = drain.end == RUN_CRASHED && drain.takes < 2;
    if (is_derailed || (drain.end == RUN_WAITS && sample.doubt && !sample.met_lock))
        return (struct queue_sample){.doubt = sample.doubt};
    if (drain.end == RUN_OVER_BUDGET)
        sample.queued = sample.more ? drain.takes : 0;
    else
        count_takes(&candidate, &drain, &sample);
    sample.needs_sharing = !sample.idles;
    /* A private loop that ends in a wait has only run out. */
    bool is_loop =
        sample.queued || sample.batched || (sample.idles && (!drain.takes || candidate.is_known));
    return is_loop ? sample : (struct queue_sample){.doubt = sample.doubt};
}

/* One more call for each task, the one in progress included, and nothing comes of them. */
static bool counts_destructors(const struct queue_sample *all, const struct queue_sample *one)
{
    return one->idles && all->queued == 2 * one->queued + 1 &&
           all->idle_object == one->idle_object && (one->queued || !one->effect_count);
}

/* What looks like a copy of the dispatch may be the loop's own wait, or a task's destructor. */
static struct queue_sample try_dispatch(struct candidate candidate, struct dispatch *dispatch)
{
    candidate.drainer.dispatch = *dispatch;
    struct queue_sample all = sample_at(candidate);
    if (!dispatch->calls[1].start ||
        (all.dispatch && (all.more || (all.queued + all.batched) % 2 == 0)))
        return all;
    candidate.drainer.dispatch = (struct dispatch){{dispatch->calls[0]}};
    struct queue_sample one = sample_at(candidate);
    if ((all.queued || (all.dispatch && !all.batched)) && !counts_destructors(&all, &one))
        return all;
    if (one.queued)
        *dispatch = candidate.drainer.dispatch;
    return one;
}

/* The semaphore on which a worker of oneTBB idles is built just like a lock. But a queue's lock is
 * the same for all its workers. */
static bool siblings_end_apart(struct drainer drainer, const struct queue_sample *sample)
{
    struct drainer sibling = {0};
    drainer.in_place = sample->in_place;
    if (!drainer_next_sibling(&drainer, &sibling))
        return false;
    struct drain drain = drain_afresh(&sibling, MOST_TAKES);
    return drain.end == RUN_WAITS &&
           drain.result->thread.registers[REGISTER_SP] == sample->idle_sp &&
           end_object(drain.result) != sample->idle_object;
}

static const char *why_runs_fail(const struct dry_run *dry)
{
    if (dry_run_is_forbidden(dry))
        return "the system forbids dry runs";
    return dry_run_was_cut_short(dry) ? "its dry run was cut short" : NULL;
}

static bool calls_from_loop(const struct candidate *candidate)
{
    uint64_t address = call_of(candidate)->return_address - 1;
    struct stacks *stacks = candidate->drainer.dry->look->stacks;
    return calls_through_pointer(candidate) &&
           may_jump_back(stacks_function_code(stacks, address), address);
}

/* It looks like a dispatch, and its run failed, as on a queue that changed while it was copied. */
static bool may_be_torn(const struct candidate *candidate, const struct queue_sample *sample)
{
    return !candidate->is_known && sample->doubt && !sample->met_lock && calls_from_loop(candidate);
}

/* Many loops fail in every copy, but few of those take tasks first. */
static bool seems_torn(const struct candidate *candidate, const struct queue_sample *sample)
{
    return sample->queued && may_be_torn(candidate, sample);
}

static struct queue_sample try_frame(struct candidate candidate)
{
    struct dry_run *dry = candidate.drainer.dry;
    struct dispatch *dispatch = dispatch_at(dry, call_of(&candidate)->return_address);
    if (!dispatch || call_of(&candidate)->is_hook)
        return (struct queue_sample){0};
    struct queue_sample sample = try_dispatch(candidate, dispatch);
    if (sample.met_lock && siblings_end_apart(candidate.drainer, &sample))
        sample.doubt = NULL;
    /* A lock that was held, or a queue that changed, stays so in that copy, so another is made. */
    for (int copies = 1; copies < MOST_COPIES; copies++) {
        if (!(queue_is_locked(&sample) && !sample.queued) && !may_be_torn(&candidate, &sample))
            break;
        sandbox_renew(&dry->sandbox);
        sample = try_dispatch(candidate, dispatch);
    }
    if (why_runs_fail(dry) && !sample.more)
        return (struct queue_sample){.doubt = why_runs_fail(dry)};
    return sample;
}

static struct queue_sample try_over_limit(struct candidate candidate)
{
    candidate.drainer.leavers = drain_count_leavers(&candidate.drainer);
    struct queue_sample sample =
        candidate.drainer.leavers ? try_frame(candidate) : (struct queue_sample){0};
    sample.is_over_limit = true;
    return sample.queued && sample.idles ? sample : (struct queue_sample){0};
}

/* Sets `sample`, and returns true if that has shown a queue with tasks in it. */
static bool finds_queue(struct candidate candidate, struct thread *sibling,
                        struct queue_sample *sample)
{
    struct dry_run *dry = candidate.drainer.dry;
    for (candidate.is_brief = true;; candidate.is_brief = false) {
        *sample = try_frame(candidate);
        if (!sample->queued)
            return false;
        if (!sample->needs_sharing ||
            (sibling && queue_test_sharing(dry, candidate.drainer.guest->thread, sample, sibling) ==
                            SHARING_SAME_QUEUE))
            return true;
        if (!sample->is_brief)
            return false;
    }
}

/* Whether a run that has shown no queue may still have been at the dispatch of an empty one. With
 * no task to show for it, one that ends in a lock or a sleep has as a rule only got stuck. */
static bool is_empty_queue(const struct candidate *candidate, const struct queue_sample *sample)
{
    return sample->idles && !queue_is_locked(sample) && !sample->batched &&
           (sample->idle_wait != GUEST_SLEEP || call_of(candidate)->is_computed);
}

/* Most frames are no dispatch, and it is no wonder if their runs crash. */
static bool may_be_queue(const struct candidate *candidate, const struct queue_sample *sample)
{
    return queue_is_locked(sample) || sample->batched ||
           (sample->more && calls_through_pointer(candidate));
}

static struct queue_sample answer_with_no_tasks(struct queue_sample empty,
                                                struct queue_sample unsure,
                                                struct candidate likeliest)
{
    struct drainer *drainer = &likeliest.drainer;
    if (empty.dispatch && !queue_is_locked(&unsure))
        return empty;
    if (drainer->frame && !unsure.dispatch) {
        drainer_init(drainer, drainer->dry, drainer->guest, call_of(&likeliest)->return_address);
        return try_over_limit(likeliest);
    }
    unsure.queued = 0;
    return unsure;
}

struct queue_sample queue_find(struct dry_run *dry, struct guest *guest, struct thread *sibling)
{
    struct queue_sample sample, empty = {0}, unsure = {0}, torn = {.is_torn = true};
    struct candidate candidate = {.drainer = {dry, guest}}, likeliest = {0};
    size_t last = MAX(guest->startup - MIN(guest->startup, MOST_FRAMES_TRIED), guest->first_own);
    for (candidate.drainer.frame = guest->startup; candidate.drainer.frame-- > last;) {
        if (finds_queue(candidate, sibling, &sample))
            return sample;
        if (why_runs_fail(dry))
            return (struct queue_sample){.doubt = why_runs_fail(dry)};
        if (sibling && !empty.dispatch && seems_torn(&candidate, &sample))
            torn.doubt = sample.doubt;
        if (!empty.dispatch && is_empty_queue(&candidate, &sample)) {
            empty = sample;
            candidate.drainer.outer = candidate.drainer.frame;
        }
        if (!likeliest.drainer.frame && calls_from_loop(&candidate))
            likeliest = candidate;
        if (!unsure.dispatch && !empty.dispatch && may_be_queue(&candidate, &sample))
            unsure = sample;
    }
    return torn.doubt ? torn : answer_with_no_tasks(empty, unsure, likeliest);
}

struct queue_sample queue_count(struct dry_run *dry, struct thread *worker, enum count_kind kind)
{
    struct candidate candidate = {.is_known = true, .is_brief = kind == COUNT_BRIEFLY};
    if (!drainer_init(&candidate.drainer, dry, guest_of(dry, worker), worker->dispatch))
        return (struct queue_sample){.doubt = "a worker's stack could not be read"};
    return kind == COUNT_OVER_LIMIT ? try_over_limit(candidate) : try_frame(candidate);
}

bool worker_request(struct dry_run *dry, struct guest *worker, unsigned stack,
                    enum dispatch_mode mode, uint32_t most_takes, struct run_request *request)
{
    struct drainer drainer;
    if (!drainer_init(&drainer, dry, worker, worker->thread->dispatch))
        return false;
    *request = guest_after_call(dry, worker, drainer.frame, stack);
    request_set_dispatch(request, &drainer.dispatch, mode, most_takes);
    return true;
}
