/* What follows from the queue of a pool, once a source has read it from memory. */
#pragma once

#include "pools/native/roster.h"

enum { SAMPLED_TASKS = 64 };

struct backlog {
    int64_t count;
    uint64_t head; /* changes when the next task does */
    /* Of the first few tasks, where their own members or captured variables begin. */
    uint64_t payloads[SAMPLED_TASKS];
    size_t payload_count;
};

/* Notes a task's payload, if there is room. It does not count the task. */
void backlog_sample(struct backlog *backlog, uint64_t payload);

/* Gives a pool that has all its workers its `queued` and `progress`, and gives a need to each
 * thread whose wait a queued task holds the means to end. */
void backlog_apply(const struct backlog *backlog, struct roster *roster, struct look_context *look,
                   struct pool *pool);

/* Whether a queued task holds the means to end this thread's wait. */
bool backlog_releases(const struct backlog *backlog, struct roster *roster,
                      struct look_context *look, struct thread *thread);
