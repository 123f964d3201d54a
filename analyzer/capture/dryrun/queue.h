/* Is this thread a worker, and what is in its queue?
 *
 * A run starts at one of the thread's frames as if the call there had returned, and skips that
 * call each time that it comes to it again. If it was the dispatch, the run takes every queued task
 * and ends where the pool's workers idle. A private loop looks the same, but a second run on the
 * same memory tells them apart: it finds a queue empty, and goes round a private loop as often. */
#pragma once

#include "capture/dryrun/drain.h"

struct queue_sample {
    uint64_t dispatch; /* its return address; 0 if the thread is in no loop */
    uint64_t function; /* that holds the dispatch */
    bool in_place;     /* the loop runs only on its own stack */
    bool is_on_fiber;  /* the dispatch is where a fiber starts, and not in the thread's loop */

    int64_t queued;
    int64_t batched; /* tasks that the worker has already taken for itself */
    /* Why there may be more tasks than `queued`, or a loop although none was found; or NULL. */
    const char *doubt;
    bool met_lock; /* the run ended in a wait for a lock, or for what is built like one */
    bool is_torn;  /* no loop is given, since each copy took some tasks and then crashed */
    bool more;     /* counting stopped there */
    bool is_brief; /* and a longer run may get to the end */
    /* The run left the loop instead of idling in it, as an interpreter does when its script ends.
     * Then the tasks count only if another thread would take them too. */
    bool needs_sharing;
    bool has_no_queue;  /* the loop repeats one call for ever, at a pace that the clock sets */
    bool is_over_limit; /* other workers had to leave before this one took a task */
    bool fed_by_pipe;
    uint32_t effect_count;
    uint64_t first_task; /* a hash of it */
    bool head_moves;     /* with `more`: a second run began with another task */

    /* Where the loop would idle, if it does. */
    bool idles;
    enum guest_wait idle_wait;
    uint64_t idle_object; /* see wait_object() */
    uint64_t idle_sp;
    uint64_t idle_call;     /* the return address at which that way parts from the dispatch's */
    uint64_t idle_function; /* that holds that call */
};

/* Its lock was held, perhaps only at the moment when memory was copied. */
static inline bool queue_is_locked(const struct queue_sample *sample)
{
    return sample->met_lock && sample->doubt;
}

/* Tries the guest's frames, outermost first. Pools nest, so an empty queue is the answer only if no
 * frame inside it has tasks waiting. `sibling`, which may be NULL, is a likely worker of its pool.
 */
struct queue_sample queue_find(struct dry_run *dry, struct guest *guest, struct thread *sibling);

enum count_kind {
    COUNT_BRIEFLY, /* it may stop as soon as the queue has proved to be long */
    COUNT_FULLY,
    COUNT_OVER_LIMIT, /* once those workers have left that the pool would send away */
};

/* At a known dispatch. The queue is empty only if the sample has neither tasks nor a doubt. */
struct queue_sample queue_count(struct dry_run *dry, struct thread *worker, enum count_kind kind);

/* The run by which a worker goes back to its loop. False if it is not under its dispatch. */
bool worker_request(struct dry_run *dry, struct guest *worker, unsigned stack,
                    enum dispatch_mode mode, uint32_t most_takes, struct run_request *request);
