/* Who holds what a thread waits for, where the lock or the pool of connections does not say?
 *
 * A waiter is pushed past its wait, as if the call that acquires had returned. It then gives back
 * what it was pretending to have, and all that it really holds. If that lets out one waiter, it
 * held nothing. If it lets out two, it held what the second wants. */
#pragma once

#include "capture/dryrun/dryrun.h"

struct holding {
    struct thread *holder;
    struct thread *waiter; /* whom it would release; itself if it holds one and wants another */
    struct holding *prev, *next;
};

struct holdings {
    struct holding *list;
    bool
        is_complete; /* every thread that could hold the same things was tried, and no run failed */
};

enum acquiring { ACQUIRING_UNKNOWN, ACQUIRING_NO, ACQUIRING_PERHAPS };

/* Whether pushing it past its wait wakes anything. If not, nor will that of any thread that waits
 * with the same stack: giving back a lock wakes its waiters, and the thread is one of them. */
enum acquiring waits_to_acquire(struct dry_run *dry, struct thread *thread);

/* Of threads that may wait to acquire. The result is in the snapshot's arena. */
struct holdings find_holdings(struct dry_run *dry, struct thread *const *waiters, size_t count);
