/* The threads of a Rust program, and what each library's reader does with them. */
#pragma once

#include "pools/rust/memory.h"
#include "pools/source.h"
#include "threads/memos.h"

struct rust_thread {
    struct memo memo;
    uint64_t block; /* its pthread_t; 0 if not found yet */

    const struct rust_library *library; /* NULL if it works for none */
    uint64_t owner;                     /* the Arc that all threads of its pool or runtime share */
    uint64_t seat; /* rayon: its deque; tokio: its Worker, or 0 in the blocking pool */
    int size;      /* of the pool; 0 if unknown */

    bool judged; /* `activity` was read from its stack, and it has not run since */
    enum activity activity;
    uint64_t steps;    /* looks at which it had made progress */
    uint64_t position; /* rayon: the ends of the queues that it takes from */
    bool retries;
    bool searched; /* its stack, in this wait, for the data of a threadpool */
};

/* Threads with the same owner. */
struct rust_crew {
    struct rust_thread **members;
    size_t count;
};

struct rust_library {
    /* Sets `owner`, `seat` and `size`, if the thread works for this library. */
    bool (*recognise)(struct look_context *look, struct rust_thread *thread, struct words locals);
    void (*add_pools)(struct look_context *look, struct rust_crew crew);
    bool reassigns; /* its threads change their roles */
};

extern const struct rust_library rayon_library, tokio_library, threadpool_library;

/* Named after its threads if they have a name of their own, else `name`. */
struct pool *rust_add_pool(struct look_context *look, const struct rust_thread *member,
                           const char *name, const char *library);
void rust_add_worker(struct pool *pool, struct rust_thread *worker, enum activity activity);

/* Sets the kind and detail of a blocked worker's wait from its stack. */
void rust_explain_wait(struct look_context *look, struct thread *worker);
/* The words of a waiting thread's stack, innermost first, up to a limit. */
struct words rust_stack_words(struct look_context *look, const struct rust_thread *thread);
