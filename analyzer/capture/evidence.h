/* Captures the facts of one process, from every source of evidence, the most exact first. This is
 * all of capture/ that the watcher calls to look at a process. */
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

/* Fills in a snapshot whose threads are listed. `elapsed_ms` is the watched time since the last. */
void evidence_look(struct evidence *evidence, struct look_context *look, int64_t elapsed_ms);
/* With no threads left to see, only the hazards in the record can be read. */
void evidence_look_at_remains(struct evidence *evidence, struct look_context *look);

struct evidence_totals {
    uint64_t pools, tasks;
};

/* Over the whole life of the process. */
struct evidence_totals evidence_totals(const struct evidence *evidence);
