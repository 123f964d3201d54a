/* What is known of one inferred queue, from glance to glance. */
#pragma once

#include "pools/inferred/books.h"
#include "pools/inferred/census.h"

enum { SUBMIT_SITES = 4 };

/* A lock of the queue that is neither a take nor a submit. It may have removed tasks. */
struct doubt {
    struct tally *tally;
    const struct thread_record *recorded;
    bool presumed_harmless;
    struct doubt *next;
};

struct worker {
    const struct resident *resident;
    struct worker *next;
};

/* All that one census says of a queue. */
struct muster {
    const struct shared_object *resource;
    struct worker *workers; /* the living */
    int worker_count, idle_count;
    uint64_t progress;
    struct traffic traffic;
    struct doubt *doubts;
    const struct tally *submit_sites[SUBMIT_SITES]; /* some that have been seen to ring */
    int64_t dismissals;             /* submits that may only tell workers to leave */
    const struct tally *last_words; /* a submit that may do so, if its name says so */
    int64_t turned_away;            /* submitters that are waiting for room */
    uint64_t silent_calls;          /* that may be submits */
    uint64_t returns;               /* of workers, for another task */
    bool keeps;     /* some worker has not put back one thing for each that it took */
    bool signals;   /* some submit wakes just one worker */
    bool fed_live;  /* some submit came after the first worker was started */
    bool hushes;    /* some submit is not always followed by a wake */
    bool expects;   /* some worker has submitted something in its current task */
    bool described; /* an adapter knows this pool better */
};

struct queue {
    uint64_t id;
    struct muster muster;
    struct books books;
    uint64_t progress;
    uint64_t counted_tasks; /* in the totals */
    bool upstream; /* its takers gave before they had been given anything: they are producers */

    /* Glances: the last that found it at all, found it empty, saw its progress change, and found it
     * to be no pool's. */
    uint64_t census, emptied, moved, discredited;

    /* From looks. */
    uint64_t pool_id;  /* its own, or that of the pool that another source has its workers in */
    bool foreign;      /* its workers are a runtime's, or another source's */
    bool owns_wrapper; /* the function that all its locks go through is the pool library's own */
    /* Callers that have never rung, but are named like submits. */
    uint64_t named_submits[SUBMIT_SITES];
    size_t named_count;

    UT_hash_handle hh;
};

/* Until it moves again, or gets its first submit. */
static inline bool queue_is_discredited(const struct queue *queue)
{
    return queue->discredited && queue->discredited >= queue->moved;
}
