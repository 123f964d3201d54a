/* Which blocked threads wait for the tasks in a queue?
 *
 * A worker's copy runs the queued tasks, and we note the futexes that they wake and the pipes and
 * sockets that they use. A wake alone is no proof, since a shared condition variable is signalled
 * for many reasons and a poller is never woken. So each such thread is then resumed, and counts
 * only if it leaves its wait, and stays in it when the tasks have not run. What it does next may
 * release others in turn, which then wait for it.
 */
#pragma once

#include "capture/dryrun/resume.h"

/* One way in which a wait can end. */
struct release {
    struct thread *waiter;
    struct pool *queue; /* when the tasks queued here run; or NULL */
    struct thread *by;  /* or else when this thread goes on */
    bool is_proven;     /* the waiter was seen to leave, and no made-up answer played a part */
    bool for_room;      /* it waits to add to that queue */
    struct release *prev, *next;
};

struct releases {
    struct release *list;
    /* Parallel to the snapshot's threads: what their timed waits come to. */
    enum wait_outlook *outlooks;
    bool may_grow; /* some thread's timer is about to start another thread */
    /* Why a wait with no release here may have one all the same; NULL if every try was finished. */
    const char *doubt;
    bool is_too_long; /* some queue seems to be, whatever the budget of the look */
};

/* The pools are all blocked, with work queued. Only threads with no `need` yet are tried. The
 * result is in the snapshot's arena. */
struct releases find_releases(struct dry_run *dry, struct pool *const *pools, size_t count);
