/* A queue's length from its submits and takes. Every doubt is settled towards a shorter queue. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What happened to a queue between two glances. */
struct traffic {
    int64_t submits, takes;
    int64_t silent;  /* those submits that woke nobody */
    int64_t refused; /* locks that woke nobody and were not taken for submits */
    int64_t spawns;  /* workers that a submit has started in place of waking one */
    int64_t rests;   /* times that a worker found nothing there and began to wait */
    bool visited;    /* by a worker, for whatever reason */

    bool left;     /* a worker ended */
    bool rung;     /* a submit was followed by a signal */
    bool has_idle; /* a worker waits there now */
    bool partial;  /* some of the takes may have gone unseen */
};

struct books {
    int64_t balance;
    int64_t submits, takes;  /* ever */
    int64_t silent;          /* submits that woke nobody, since the queue was last seen empty */
    int64_t refused, spawns; /* likewise, and not yet matched with one another */
    bool written_off;        /* since the queue was last seen empty: it may be longer than this */
    bool loose;              /* one visit may take several tasks */
    bool signals_always;     /* so a lock with no signal after it has queued nothing */
    int unseen_waiters;      /* workers that may be waiting for a task without being seen idle */
    bool had_idle;
    int64_t idle_balance;      /* when a worker was last seen idle */
    int idle_rises;            /* of that, in a row */
    uint64_t entered, stirred; /* the glances of the last entry, and of the last with traffic */
};

/* Glances without an entry had no traffic. */
void books_enter(struct books *books, struct traffic traffic, uint64_t glance);

/* Whether a worker had been idle, with no traffic, for long enough to be sure that it is empty. */
bool books_at_rest(const struct books *books, uint64_t glance);

/* For when it turns out that a submit which wakes nobody may have been refused. */
void books_count_signals_only(struct books *books);
