/* What may be on its way in a round's processes. The scheduler goes by this to decide when to look
 * next, how deep, and at which other processes. */
#pragma once

#include "judge/chain.h"

struct outlook {
    int64_t youngest_stall_ms; /* of the queues that stand still and may have work; or -1 */
    bool is_strained;          /* somewhere, work waits behind mostly blocked workers */
    bool is_troubled;          /* there is a sign of trouble, so its waits should be followed */
    bool is_curious;           /* a deep look now and then may show one */
    bool has_crowd;            /* it may be a pile-up, once its timed waits are seen to repeat */
    bool lacks_coroutines;     /* some were not read */
    bool expects_proof;        /* waits have just begun that may close a cycle */
    bool wants_stacks;         /* of a stall that nothing else could explain */
    bool is_undecided;         /* it is too early to say whether there is a finding */
    bool has_doubt;            /* a question was left open */
    /* Why "no finding" would not mean healthy if the watch ended now; or NULL. */
    const char *unsure;
    bool has_standstill;   /* in some process, for the stall time */
    bool nothing_can_move; /* in any of the processes */
    struct tie *ties;
};

#define CALM_OUTLOOK ((struct outlook){.youngest_stall_ms = -1})

struct outlook outlook_of(struct scene *scene);
