/* Pools that nobody has described, recognised by their threads' calls to libc. */
#pragma once

#include "pools/inferred/queue.h"
#include "pools/source.h"

struct inference {
    struct record_cache *records;
    struct census census;
    bool has_census;
    bool outdated; /* by what a look has learnt */
    struct queue *queues;
    uint64_t pools, tasks; /* ever */
};

void inference_deinit(struct inference *inference);

/* After every glance at the records. */
void inference_update(struct inference *inference);

/* Whether some pool may have work, has no worker to spare, and has not moved since the glance
 * before. */
bool inference_is_stalling(const struct inference *inference);

/* Adds pools of the threads that no other source has claimed. */
void inference_add_pools(struct inference *inference, struct look_context *look);

/* Once the workers have stacks: names the pools, and makes tentative those that may be none. */
void inference_review_pools(struct inference *inference, struct look_context *look);

struct queue *inference_queue(const struct inference *inference, uint64_t id);
/* The pool of a queue, or the pool with this id; or NULL. */
struct pool *inference_pool(const struct inference *inference, const struct snapshot *snapshot,
                            uint64_t id);
/* A pool for the queue, as yet without workers, and named after this one. */
struct pool *queue_new_pool(const struct queue *queue, struct look_context *look,
                            const struct thread *worker);
/* By its stack, if it has one. */
void name_pool_after(struct pool *pool, struct look_context *look, const struct thread *worker);
