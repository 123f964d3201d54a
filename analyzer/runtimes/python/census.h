/* Which threads run Python, which executor each works for, and at what. Cheap enough for every
 * look: a thread that has not run is not read, and a known worker takes a few words. */
#pragma once

#include "runtimes/python/backlog.h"
#include "runtimes/python/frames.h"
#include "threads/memos.h"

struct py_executor {
    py_ref queue; /* the key: it outlives the executor object */
    char name[128];
    int max_workers;
    uint64_t progress;
    py_ref head; /* of the queue, at the last look */
    struct py_backlog backlog;

    /* In this look. */
    struct pool *pool;
    bool moved; /* a task has started or ended */
    UT_hash_handle hh;
};

/* A wait with a timeout, remembered to notice that it is tried again. */
struct py_attempt {
    uint64_t subject; /* an unfinished future, another object, an id or a hash; 0 if none */
    size_t futures;   /* that are unfinished; 0 if the subject is none */
    struct wait wait; /* without a need */
    int looks_between_tries;
};

struct py_thread {
    struct memo memo;
    uint64_t state; /* its PyThreadState; 0 if it does not run Python */
    uint64_t ident;

    /* Of a worker. */
    struct py_executor *executor;
    uint64_t loop_frame, item_slot;
    bool in_task;
    py_ref item, future;

    struct py_attempt attempt;
    bool marks_time;         /* in this look: it has only tried the same wait again */
    struct py_frame *frames; /* only during an inquiry */
};

enum { PY_INTERPRETERS_LIMIT = 256 };

struct py_census {
    struct memos memos;
    struct py_thread *threads; /* the entries of `memos` */
    struct py_executor *executors;
    uint64_t gils[PY_INTERPRETERS_LIMIT];
    size_t gil_count;
};

/* Adds a pool for each executor, with all its workers. */
void py_census_take(struct py_census *census, struct py_reader *reader, struct look_context *look);
void py_census_deinit(struct py_census *census);

/* Finds the thread states again, which any thread may gain or lose when it calls into Python. */
void py_census_find_states(struct py_census *census, struct py_heap *heap,
                           struct snapshot *snapshot);
/* False if it runs, or would but for the GIL. */
bool py_is_waiting(const struct py_census *census, const struct thread *thread);
