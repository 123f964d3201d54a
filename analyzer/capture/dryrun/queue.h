/* Is this thread a worker, and what is in its queue?
 *
 * A run starts at one of the thread's frames as if the call there had returned, and skips that
 * call each time that it comes to it again. If it was the dispatch, the run takes every queued task
 * and ends where the pool's workers idle. A private loop looks the same, but a second run on the
 * same memory tells them apart: it finds a queue empty, and goes round a private loop as often. */
#pragma once

#include "capture/dryrun/dispatch.h"
#include "capture/dryrun/guest.h"

struct queue_sample {
    uint64_t dispatch; /* its return address; 0 if the thread is in no loop */
    uint64_t function; /* that holds the dispatch */
    bool in_place;     /* the loop runs only on its own stack */
    bool is_on_fiber;  /* the dispatch is where a fiber starts, and not in the thread's loop */

    int64_t queued;
    bool more; /* counting stopped there */
    /* The run left the loop instead of idling in it, as an interpreter does when its script ends.
     * Then the tasks count only if another thread would take them too. */
    bool needs_sharing;
    /* It met a lock that is held, perhaps only at the moment when memory was copied. */
    bool is_inconclusive;
    bool fed_by_pipe;
    uint32_t effect_count;
    uint64_t first_task; /* a hash of it */
    struct task_target targets[MOST_TARGETS];

    /* Where the loop would idle, if it does. */
    bool idles;
    enum guest_wait idle_wait;
    uint64_t idle_object;   /* see wait_object() */
    uint64_t idle_call;     /* the return address at which that way parts from the dispatch's */
    uint64_t idle_function; /* that holds that call */
};

/* The futex or descriptor of a wait, in the form of `idle_object`; 0 for neither. */
uint64_t wait_object(const struct wait *wait);

/* Tries the guest's frames, outermost first. Pools nest, so an empty queue is the answer only if no
 * frame inside it has tasks waiting. `sibling`, which may be NULL, is a likely worker of its pool.
 */
struct queue_sample queue_find(struct dry_run *dry, struct guest *guest, struct thread *sibling);

/* At a dispatch that is known to have had a queue. */
struct queue_sample queue_count(struct dry_run *dry, struct guest *guest, uint64_t dispatch);

enum sharing { SHARING_UNKNOWN, SHARING_NONE, SHARING_SAME_QUEUE };

/* Whether the tasks that `worker` would take are the ones that the other would. */
enum sharing queue_test_sharing(struct dry_run *dry, struct guest *worker,
                                const struct queue_sample *sample, struct guest *other);

/* The run by which a worker goes back to its loop. False if it is not under its dispatch. */
bool worker_request(struct dry_run *dry, struct guest *worker, unsigned stack,
                    enum dispatch_mode mode, uint32_t most_takes, struct run_request *request);
