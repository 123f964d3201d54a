/* Puts every source of evidence about one process together, the most exact first. */
#pragma once

#include "capture/threads/record_reader.h"
#include "capture/threads/source.h"

struct evidence;

/* `reader` may be NULL; if not, it must outlive the result. */
struct evidence *evidence_create(struct reader *reader);
void evidence_destroy(struct evidence *evidence);

struct glance {
    bool damaged;         /* the record cannot be read any more */
    const char *overflow; /* what the record has no room for, as a caveat; or NULL */
    bool new_threads;     /* since the last glance */
    bool stalling;        /* some pool has work, no idle worker, and has not moved since then */
    bool provable;        /* the next look may prove a deadlock */
    bool worth_a_look;    /* threads that may be a pool have just come to a stop */
    bool hazards;         /* wait to be judged */
};

/* Reads the record alone, which costs next to nothing, to tell whether a look is called for. */
struct glance evidence_glance(struct evidence *evidence, int64_t now_ms);

/* Lets each source see whether the process has anything for it. True if one does: then only
 * regular looks will show its pools. */
bool evidence_open_sources(struct evidence *evidence, struct look_context *look);

/* Grows whenever the record shows the thread getting on, or ending. */
uint64_t evidence_headway(const struct evidence *evidence, pid_t inner_tid);

/* The stages of a look. First, what each thread is doing. */
void evidence_threads(struct evidence *evidence, struct look_context *look, int64_t elapsed_ms);
/* The pools among those threads, and what their workers wait for. */
void evidence_pools(struct evidence *evidence, struct look_context *look);
/* Names the threads' stacks and descriptors. Costly, so it is for stalled pools. */
void evidence_waits(struct evidence *evidence, struct look_context *look);

struct evidence_totals {
    uint64_t pools, tasks;
};

/* Over the whole life of the process. */
struct evidence_totals evidence_totals(const struct evidence *evidence);
