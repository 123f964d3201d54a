/* Puts every source of evidence about one process together, the most exact first. */
#pragma once

#include "pools/recorded/reader.h"
#include "pools/source.h"

struct survey;

/* `reader` may be NULL; if not, it must outlive the result. `joined_late` says that the record has
 * not been read from its start. */
struct survey *survey_create(struct reader *reader, bool joined_late);
void survey_destroy(struct survey *survey);

struct glance {
    bool damaged;         /* the record cannot be read any more */
    const char *overflow; /* what the record has no room for, as a caveat; or NULL */
    bool new_threads;     /* since the last glance */
    bool stalling;        /* some pool has work, no idle worker, and has not moved since then */
    bool provable;        /* and its workers have said what they wait for */
    bool hazards;         /* wait to be judged */
};

/* Reads the record alone, which costs next to nothing, to tell whether a look is called for. */
struct glance survey_glance(struct survey *survey, int64_t now_ms);

/* Lets each source see whether the process has anything for it. True if one does: then only
 * regular looks will show its pools. */
bool survey_open_sources(struct survey *survey, struct scene *scene);

/* For how long the record has shown the thread in one and the same wait; -1 if it shows none. */
int64_t survey_waiting_ms(const struct survey *survey, pid_t inner_tid);
/* Grows whenever the record shows the thread getting on, or ending. */
uint64_t survey_headway(const struct survey *survey, pid_t inner_tid);

/* Finds the pools among inspected threads, and what their workers are doing. */
void survey_pools(struct survey *survey, struct scene *scene);
/* Unwinds the threads and works out what each waits for. Costly, so it is for stalled pools. */
void survey_waits(struct survey *survey, struct scene *scene);

struct survey_totals {
    uint64_t pools, tasks;
};

/* Over the whole life of the process. */
struct survey_totals survey_totals(const struct survey *survey);
