#include "capture/dryrun/queue.h"

#include "base/macros.h"

enum {
    /* No pool has this many between its start and its tasks. */
    MOST_FRAMES_TRIED = 40,
    /* Most frames that come back at all do so for ever, so a first run is short. */
    FEW_TAKES = TRAPPED_TAKES,
    MANY_TAKES = 1 << 17,
    MOST_TAKES = 1 << 20,
    LONG_RUN_CPU_MS = 300,
};

/* One frame of one guest, on trial as a dispatch. */
struct candidate {
    struct dry_run *dry;
    struct guest *guest;
    size_t frame;
    size_t outer; /* a frame further out that seems to be a dispatch too; or 0 */
    struct dispatch dispatch;
    bool in_place, has_had_queue;
};

struct drain {
    struct run_request request;
    const struct run_result *result;
    uint32_t takes;
    bool only_inside; /* all were taken before it returned to `outer`, and none after */
    bool fed_by_socket, fed_by_pipe;
    uint64_t first_task;
    struct task_target targets[MOST_TARGETS];
};

uint64_t wait_object(const struct wait *wait)
{
    return wait->object ? futex_object(wait->object) : (uint64_t)wait->fd + 1;
}

static uint64_t end_object(const struct run_result *result)
{
    if (result->wait == GUEST_SLEEP)
        return 0;
    return result->wait == GUEST_FUTEX ? futex_object(result->wait_object)
                                       : result->wait_object + 1;
}

static void add_result(struct drain *drain, const struct run_result *result)
{
    if (result->takes > drain->takes) {
        drain->first_task = result->first_task;
        memcpy(drain->targets, result->targets, sizeof drain->targets);
    }
    drain->result = result;
    drain->takes += result->takes;
    drain->fed_by_socket |= result->fed_by_socket;
    drain->fed_by_pipe |= result->fed_by_pipe;
}

static struct drain drain_queue(const struct candidate *candidate, unsigned stack,
                                uint32_t most_takes)
{
    struct guest *guest = candidate->guest;
    struct sandbox *sandbox = &candidate->dry->sandbox;
    struct drain drain = {.request =
                              guest_after_call(candidate->dry, guest, candidate->frame,
                                               candidate->in_place ? STACK_IN_PLACE : stack)};
    struct run_request *request = &drain.request;
    request_set_dispatch(request, &candidate->dispatch, DISPATCH_SKIP, most_takes);
    if (most_takes > MANY_TAKES)
        request->cpu_ms = LONG_RUN_CPU_MS;
    for (size_t i = 0; i < WATCHED_SLOTS && candidate->frame + i < guest->chain.depth; i++)
        request->watched_slots[i] = guest_return_slot(guest, candidate->frame + i, request);
    uint64_t last_slot = request->stop_slot;
    if (candidate->outer)
        request->stop_slot = guest_return_slot(guest, candidate->outer, request);
    add_result(&drain, sandbox_run(sandbox, request));
    if (candidate->outer && drain.result->end == RUN_RETURNED) {
        request_continue(request, drain.result);
        request->stop_slot = last_slot;
        add_result(&drain, sandbox_run(sandbox, request));
        drain.only_inside = !drain.result->takes;
    }
    return drain;
}

static struct drain drain_afresh(const struct candidate *candidate, uint32_t most_takes)
{
    sandbox_reset(&candidate->dry->sandbox);
    return drain_queue(candidate, 1, most_takes);
}

/* Taking a task as a rule changes the memory that held it. Going round in circles does not. */
static bool consumes_memory(const struct drain *drain)
{
    return drain->result->changed_words >= drain->takes / 2;
}

static bool is_over_budget(const struct drain *drain)
{
    return drain->result->end == RUN_OVER_BUDGET;
}

static struct drain drain_fully(struct candidate *candidate)
{
    struct drain drain = drain_afresh(candidate, FEW_TAKES);
    /* Some loops keep pointers into their stack, or check how much of it is left. */
    if ((drain.result->end == RUN_CRASHED && !drain.takes) ||
        (drain.result->end == RUN_SPINS && drain.takes)) {
        candidate->in_place = true;
        drain = drain_afresh(candidate, FEW_TAKES);
    }
    if (!is_over_budget(&drain) || !drain.takes)
        return drain;
    bool is_computed = candidate->guest->chain.calls[candidate->frame].is_computed &&
                       candidate->frame > candidate->guest->first_own;
    if (consumes_memory(&drain))
        return drain_afresh(candidate, MOST_TAKES);
    return candidate->has_had_queue || is_computed ? drain_afresh(candidate, MANY_TAKES) : drain;
}

static void note_idle_place(const struct candidate *candidate, const struct run_result *result,
                            struct queue_sample *sample)
{
    const struct call_chain *chain = &candidate->guest->chain;
    sample->idles = true;
    sample->idle_wait = result->wait;
    sample->idle_object = end_object(result);
    for (size_t i = 0; i < WATCHED_SLOTS && candidate->frame + i < chain->depth; i++) {
        const struct chain_call *call = &chain->calls[candidate->frame + i];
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
    return drain->takes == 1 && drain->result->end == RUN_WAITS &&
           end_object(drain->result) == wait_object(wait) && run_woke(drain->result, wait->object);
}

/* The listening socket that the run took a connection from, as a wait's object; or 0. */
static uint64_t listener_of(struct dry_run *dry, const struct run_result *result,
                            struct descriptor *listener)
{
    FOR_EACH(effect, result->effects, result->fed_by_socket ? result->effect_count : 0)
        if (effect->kind == EFFECT_SERVED &&
            target_describe_fd(dry->look->target, (int)effect->subject, listener) &&
            listener->kind == DESCRIPTOR_LISTENER && listener->pending > 0)
            return effect->subject + 1;
    return 0;
}

/* How many of the tasks that the last run took are gone for a second. Going back to idle twice
 * upsets some loops. Then a run that takes one task only must leave one less. */
static uint32_t shared_takes(const struct candidate *candidate, uint32_t takes)
{
    uint32_t most_takes = takes < FEW_TAKES ? takes : MOST_TAKES;
    struct drain second = drain_queue(candidate, 2, most_takes);
    if (second.result->end == RUN_WAITS || second.takes)
        return takes - MIN(second.takes, takes);
    drain_afresh(candidate, 0);
    return drain_queue(candidate, 2, most_takes).takes < takes ? takes : 0;
}

static struct queue_sample sample_at(struct candidate *candidate)
{
    struct guest *guest = candidate->guest;
    const struct chain_call *call = &guest->chain.calls[candidate->frame];
    struct drain first = drain_fully(candidate);
    /* Code that has been lied to often gets one step further before it gives up. */
    bool is_derailed = first.result->end == RUN_CRASHED && first.takes < 2;
    if ((!first.takes && guest_waits_again(guest, &first.request, first.result)) || is_derailed ||
        passed_own_barrier(guest, &first))
        return (struct queue_sample){0};

    struct queue_sample sample = {call->return_address,
                                  call->function,
                                  candidate->in_place,
                                  guest->is_on_fiber,
                                  .fed_by_pipe = first.fed_by_pipe,
                                  .first_task = first.first_task};
    memcpy(sample.targets, first.targets, sizeof sample.targets);
    bool waits = first.result->end == RUN_WAITS;
    sample.is_inconclusive = waits && first.result->wait_is_lock;
    if (waits && first.result->wait_object >= SANDBOX_BLANKS &&
        first.result->wait_object < SANDBOX_HEAP) /* the missing register was the pool */
        return (struct queue_sample){.is_inconclusive = true};
    if (waits && !first.only_inside)
        note_idle_place(candidate, first.result, &sample);
    sample.needs_sharing = !sample.idles;
    sample.effect_count = first.result->effect_count;
    struct descriptor accepted_from;
    uint64_t listener = listener_of(candidate->dry, first.result, &accepted_from);
    if (is_over_budget(&first)) {
        sample.more = first.takes > FEW_TAKES && consumes_memory(&first);
        sample.queued = sample.more ? first.takes : 0;
    } else if (first.takes) {
        sample.queued = shared_takes(candidate, first.takes);
    } else if (waits && listener) {
        /* A connection is waiting work even where the loop, having accepted it, stops short of the
         * dispatch: the task may be written into the loop, with several waits of its own. */
        sample.queued = accepted_from.pending;
        sample.idle_wait = GUEST_ACCEPT;
        sample.idle_call = 0;
    }
    if (listener && sample.idle_wait != GUEST_POLL)
        sample.idle_object = listener;
    /* A private loop that ends in a wait has only run out. */
    bool is_loop = sample.queued || (sample.idles && (!first.takes || candidate->has_had_queue));
    return is_loop ? sample : (struct queue_sample){0};
}

/* One more call for each task, the one in progress included, and nothing comes of them. */
static bool counts_destructors(const struct queue_sample *all, const struct queue_sample *one)
{
    return one->idles && all->queued == 2 * one->queued + 1 &&
           all->idle_object == one->idle_object && (one->queued || !one->effect_count);
}

/* What looks like a copy of the dispatch may be the loop's own wait, or a task's destructor. */
static struct queue_sample try_frame(struct candidate candidate)
{
    const struct chain_call *call = &candidate.guest->chain.calls[candidate.frame];
    struct dispatch *dispatch = dispatch_at(candidate.dry, call->return_address);
    if (!dispatch || call->is_hook)
        return (struct queue_sample){0};
    candidate.dispatch = *dispatch;
    struct queue_sample all = sample_at(&candidate);
    if (!dispatch->calls[1].start || (all.dispatch && (all.more || all.queued % 2 == 0)))
        return all;
    candidate.dispatch = (struct dispatch){{dispatch->calls[0]}};
    candidate.in_place = false;
    struct queue_sample one = sample_at(&candidate);
    if (all.dispatch && !counts_destructors(&all, &one))
        return all;
    if (one.queued)
        *dispatch = candidate.dispatch;
    return one;
}

static bool is_shared_with(struct dry_run *dry, struct guest *guest,
                           const struct queue_sample *sample, struct guest *sibling)
{
    return sibling && queue_test_sharing(dry, guest, sample, sibling) == SHARING_SAME_QUEUE;
}

struct queue_sample queue_find(struct dry_run *dry, struct guest *guest, struct thread *sibling)
{
    struct queue_sample empty = {0};
    bool met_lock = false;
    size_t outer = 0, last = guest->startup - MIN(guest->startup, MOST_FRAMES_TRIED);
    for (size_t frame = guest->startup; frame-- > MAX(last, guest->first_own);) {
        struct queue_sample sample =
            try_frame((struct candidate){dry, guest, frame, .outer = outer});
        if (sample.queued &&
            (!sample.needs_sharing ||
             is_shared_with(dry, guest, &sample, sibling ? guest_of(dry, sibling) : NULL)))
            return sample;
        /* With no task to show for it, a run that ends in a lock or a sleep has only got stuck. */
        bool is_stuck = sample.is_inconclusive ||
                        (sample.idle_wait == GUEST_SLEEP && !guest->chain.calls[frame].is_computed);
        if (sample.idles && !is_stuck && !outer) {
            empty = sample;
            outer = frame;
        }
        met_lock |= sample.is_inconclusive;
    }
    return empty.dispatch ? empty : (struct queue_sample){.is_inconclusive = met_lock};
}

struct queue_sample queue_count(struct dry_run *dry, struct guest *guest, uint64_t dispatch)
{
    size_t frame = guest_find_frame(guest, dispatch);
    return frame ? try_frame((struct candidate){dry, guest, frame, .has_had_queue = true})
                 : (struct queue_sample){.is_inconclusive = true};
}

static bool request_at(struct dry_run *dry, struct guest *worker, uint64_t return_address,
                       unsigned stack, struct run_request *request)
{
    size_t frame = guest_find_frame(worker, return_address);
    const struct dispatch *dispatch = frame ? dispatch_at(dry, return_address) : NULL;
    if (!dispatch)
        return false;
    *request = guest_after_call(dry, worker, frame, stack);
    memcpy(request->dispatch, dispatch->calls, sizeof request->dispatch);
    return true;
}

bool worker_request(struct dry_run *dry, struct guest *worker, unsigned stack,
                    enum dispatch_mode mode, uint32_t most_takes, struct run_request *request)
{
    if (!request_at(dry, worker, worker->thread->dispatch, stack, request))
        return false;
    request->mode = mode;
    request->most_takes = most_takes;
    return true;
}

/* How a worker's run through the queue went. */
struct skip_outcome {
    uint32_t takes;
    enum run_end end;
    bool idles;
    uint64_t idle_object, first_task;
};

static struct skip_outcome skip_tasks(struct dry_run *dry, struct guest *worker,
                                      const struct queue_sample *sample, unsigned stack,
                                      uint32_t most_takes)
{
    struct run_request request;
    stack = sample->in_place ? STACK_IN_PLACE : stack;
    if (!request_at(dry, worker, sample->dispatch, stack, &request) &&
        !request_at(dry, worker, worker->thread->dispatch, stack, &request))
        return (struct skip_outcome){.end = RUN_CRASHED};
    request.most_takes = most_takes;
    request.cpu_ms = LONG_RUN_CPU_MS;
    /* The sample has shown that the loop gets through its tasks without the traps. */
    if (sample->queued > FEW_TAKES && most_takes > FEW_TAKES)
        request.trapped_takes = 0;
    const struct run_result *result = sandbox_run(&dry->sandbox, &request);
    bool idles = result->end == RUN_WAITS && !result->wait_is_lock;
    uint64_t listener =
        result->wait == GUEST_POLL ? 0 : listener_of(dry, result, &(struct descriptor){0});
    return (struct skip_outcome){result->takes + result->fed_by_socket, result->end, idles,
                                 listener
                                     ?: idles ? end_object(result)
                                              : 0,
                                 result->first_task};
}

static enum sharing sharing_by_outcome(const struct queue_sample *sample, struct skip_outcome alone)
{
    /* A futex that is allocated for the wait has the same address in every run, of any pool. */
    bool has_other_tasks =
        sample->idle_wait == GUEST_FUTEX && alone.takes && alone.first_task != sample->first_task;
    if (sample->idle_object && alone.idle_object == sample->idle_object && !has_other_tasks)
        return SHARING_SAME_QUEUE;
    if (sample->more && alone.takes == FEW_TAKES && alone.first_task == sample->first_task)
        return SHARING_SAME_QUEUE;
    return alone.idles || alone.takes ? SHARING_NONE : SHARING_UNKNOWN;
}

enum sharing queue_test_sharing(struct dry_run *dry, struct guest *worker,
                                const struct queue_sample *sample, struct guest *other)
{
    /* Where the other would idle is the quickest answer, but only the end of the queue shows it. */
    uint32_t most_takes = sample->more || sample->queued < FEW_TAKES ? FEW_TAKES : MOST_TAKES;
    sandbox_reset(&dry->sandbox);
    struct skip_outcome alone = skip_tasks(dry, other, sample, 1, most_takes);
    enum sharing answer = sharing_by_outcome(sample, alone);
    if (answer == SHARING_SAME_QUEUE || !alone.takes || sample->more)
        return answer;

    /* A run that ends badly may leave memory so that no other can take anything. Then the worker
     * takes one task only, and the other must find just that one missing. */
    bool takes_one = sample->needs_sharing && sample->queued < FEW_TAKES;
    sandbox_reset(&dry->sandbox);
    struct skip_outcome first = skip_tasks(dry, worker, sample, 1, takes_one ? 0 : MOST_TAKES);
    struct skip_outcome after = skip_tasks(dry, other, sample, 2, most_takes);
    if (takes_one ? after.takes + 1 == alone.takes && after.end == alone.end
                  : after.takes < alone.takes)
        return SHARING_SAME_QUEUE;
    /* What is left after a run that was cut short says nothing against sharing. */
    return !takes_one && first.takes < sample->queued ? SHARING_UNKNOWN : answer;
}
