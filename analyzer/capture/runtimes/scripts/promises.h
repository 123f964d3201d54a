/* Finds the promises that async functions are suspended on, in the host's own heap.
 *
 * V8 can list objects too, but collects all garbage first. That needs a copy of the whole heap from
 * one instant, which a server that still takes requests does not give. */
#pragma once

#include "capture/runtimes/scripts/language.h"

/* From an awaited promise: its reaction, the handler, its context, the function's state, and at
 * last the promise of the function's own result. */
enum { PROMISE_STEPS = 5, PROMISE_WORDS = 5 };

struct promise_layout {
    uint64_t sample[PROMISE_WORDS];
    unsigned words[PROMISE_STEPS]; /* of each object on the way, that leads to the next */
    uint64_t maps[PROMISE_STEPS];  /* its first word, which gives its type */
};

/* From an example in the copy: the handles of an awaited promise and of its function's result. */
bool promises_learn(struct caller *caller, uint64_t awaited, uint64_t result,
                    struct promise_layout *layout);

/* Sets the question's coroutines to the promises at the inner end of each chain of awaits. Returns
 * NULL, or why they are unknown. */
const char *promises_find(struct question *question, const struct promise_layout *layout);
