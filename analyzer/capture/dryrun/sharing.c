#include "capture/dryrun/sharing.h"

static bool prepare(struct drainer *drainer, struct dry_run *dry, struct thread *thread,
                    const struct queue_sample *sample)
{
    struct guest *guest = guest_of(dry, thread);
    if (!drainer_init(drainer, dry, guest, sample->dispatch) &&
        !drainer_init(drainer, dry, guest, thread->dispatch))
        return false;
    drainer->in_place = sample->in_place;
    drainer->is_known_long = sample->queued > FEW_TAKES && !sample->more;
    return true;
}

static uint32_t takes_of(struct drain drain)
{
    return drain.takes + drain.fed_by_socket;
}

static uint64_t idle_object_of(struct dry_run *dry, const struct run_result *result)
{
    uint64_t listener =
        result->wait == GUEST_POLL ? 0 : drain_listener(dry, result, &(struct descriptor){0});
    return listener ?: result->end == RUN_WAITS ? end_object(result) : 0;
}

/* With no end of the queue to go by, both must begin with the same task, which must then be gone.
 * A worker that begins with another may have a queue of its own, and steal from this one later. */
static enum sharing test_heads(const struct drainer *worker, const struct drainer *other,
                               const struct queue_sample *sample, const struct drain *alone)
{
    if (alone->takes < FEW_TAKES)
        return SHARING_NONE;
    if (alone->first_task != sample->first_task)
        return sample->is_brief ? SHARING_LATER : SHARING_NONE;
    drain_afresh(worker, FEW_TAKES);
    struct drain after = drain_queue(other, 2, 1);
    if (after.takes && after.first_task != alone->first_task)
        return SHARING_SAME_QUEUE;
    /* Tasks may all look alike. But so do the turns of any loop, and that takes a long run to tell.
     */
    return sample->head_moves ? SHARING_NONE
           : sample->is_brief ? SHARING_LATER
                              : SHARING_SAME_QUEUE;
}

/* Tasks that differ tell the same with one take in place of hundreds, each of which is a trap. */
static bool shares_first_task(const struct drainer *worker, const struct drainer *other,
                              const struct queue_sample *sample)
{
    if (drain_afresh(other, 1).first_task != sample->first_task)
        return false;
    drain_afresh(worker, 1);
    struct drain after = drain_queue(other, 1, 1);
    return after.takes && after.first_task != sample->first_task;
}

static enum sharing test_depletion(const struct drainer *worker, const struct drainer *other,
                                   const struct queue_sample *sample, const struct drain *alone)
{
    /* A run that ends badly may leave memory so that no other can take anything. Then the worker
     * takes one task only, and the other must find just that one missing. */
    bool takes_one = sample->needs_sharing && sample->queued < FEW_TAKES;
    struct drain first = drain_afresh(worker, takes_one ? 0 : MOST_TAKES);
    struct drain after = drain_queue(other, 2, alone->request.most_takes);
    if (takes_one ? takes_of(after) + 1 == takes_of(*alone) && after.end == alone->end
                  : takes_of(after) < takes_of(*alone))
        return SHARING_SAME_QUEUE;
    /* What is left after a run that stopped early says nothing against sharing. */
    return !takes_one && takes_of(first) < sample->queued ? SHARING_UNKNOWN : SHARING_NONE;
}

static enum sharing test(const struct drainer *worker, const struct drainer *other,
                         const struct queue_sample *sample)
{
    if (sample->more && shares_first_task(worker, other, sample))
        return SHARING_SAME_QUEUE;
    struct drain alone =
        drain_afresh(other, sample->more || sample->queued < FEW_TAKES ? FEW_TAKES : MOST_TAKES);
    if (!takes_of(alone) && alone.end != RUN_WAITS)
        return SHARING_UNKNOWN;
    if (!takes_of(alone) && alone.result->wait_is_lock && !sample->met_lock)
        return SHARING_LATER;
    /* A futex that is allocated for the wait has the same address in every run, of any pool. */
    bool has_other_tasks =
        sample->idle_wait == GUEST_FUTEX && alone.takes && alone.first_task != sample->first_task;
    if (sample->idle_object && !has_other_tasks &&
        idle_object_of(other->dry, alone.result) == sample->idle_object)
        return SHARING_SAME_QUEUE;
    if (!takes_of(alone))
        return SHARING_NONE;
    return sample->more ? test_heads(worker, other, sample, &alone)
                        : test_depletion(worker, other, sample, &alone);
}

enum sharing queue_test_sharing(struct dry_run *dry, struct thread *worker,
                                const struct queue_sample *sample, struct thread *other)
{
    struct drainer ours, theirs;
    if (!prepare(&ours, dry, worker, sample) || !prepare(&theirs, dry, other, sample))
        return SHARING_UNKNOWN;
    enum sharing answer = test(&ours, &theirs, sample);
    return dry_run_was_cut_short(dry) ? SHARING_LATER : answer;
}
