/* A process that holds a listening socket, summed up as one worker. Each look leaves this behind,
 * and process_pools.c puts those of a pre-fork server together. */
#pragma once

#include "capture/threads/look_context.h"
#include "judge/finding.h"

/* All zeroes to begin with. */
struct acceptor {
    /* Left by the last look. The rest of this group is valid only if `present`. */
    bool present;
    uint64_t notes;           /* so far */
    struct snapshot snapshot; /* with one thread for the whole process, unless it `has_pools` */
    pid_t parent;
    bool has_one_thread;
    bool has_pools;    /* of other threads than its first */
    bool had_own_loop; /* its first thread has been seen to be a pool by itself */

    /* Set by the pool that it belongs to. */
    bool is_pooled;  /* as a worker or as their master */
    bool is_covered; /* the whole pool is held up, and is reported in its place */
    bool wants_report, undecided;
    const struct party *pool; /* for the overview of the one process that speaks for the pool */
};

void acceptor_deinit(struct acceptor *acceptor);
void acceptor_note(struct acceptor *acceptor, struct look_context *look);
