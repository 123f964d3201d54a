/* Turns what the scripts have said into the facts of a snapshot: stacks, pools, waits and holders.
 */
#pragma once

#include "base/id_table.h"
#include "capture/runtimes/scripts/answer.h"

/* What is remembered of a thread from one look to the next. */
struct script_thread {
    struct thread *thread; /* in this look */
    unsigned failures;     /* in a row */
    uint64_t turn;         /* the number of the last question to it */

    /* The last answer. `said` is NULL if there has been none. */
    struct arena arena;
    struct script_waiter *said;
    const uint64_t *coroutines;
    size_t coroutine_count;
    const char *caveat;
    bool is_native;
    uint64_t serial;           /* the number of its question */
    struct kernel_state asked; /* as it was then */
    uint64_t asked_progress;
    bool is_current; /* the answer describes the wait that it is in now */
    bool is_fresh;   /* it was given in this look */

    uint64_t pool_id; /* or 0 */
    uint64_t tasks;   /* times that it has been seen to have gone on to another */
};

void script_add_facts(struct snapshot *snapshot, const struct id_table *threads);
