/* What the record has said of each thread, kept up to date a glance at a time. */
#pragma once

#include "base/macros.h"
#include "threads/record_reader.h"

#include <uthash.h>

struct tally {
    struct site site;
    uint8_t index; /* in the slot */
    enum event event;
    uint64_t object, caller;
    uint32_t depth;                                 /* bytes of stack in use */
    uint64_t glance;                                /* the last in which it had been called */
    uint32_t new_calls, new_signals, new_fruitless; /* since the glance before */

    /* The inference's own, kept here to last as long as the site does. */
    uint64_t feeds;         /* the id of the queue that it submits to, or 0 */
    uint64_t may_feed;      /* likewise, where no wake has ever shown it to be a submit */
    int64_t submits_before; /* to that queue, when it was last called */
    uint32_t quiet_calls;   /* that were booked as submits though no wake followed */
    bool idles;             /* it is part of a worker's loop, not of a task */
    bool polls;             /* it is called even while the queue has long been empty */
};

struct thread_record {
    struct slot *slot; /* all but the sites, which are the tallies */
    size_t offset;     /* of the slot in the record */
    pid_t tid;
    bool alive;
    int64_t changed_ms;
    uint64_t first_glance, last_change; /* as counts of glances */
    uint64_t headway;                   /* grows whenever it shows that its task is getting on */
    uint64_t sleeps;                    /* glances in which it slept and did nothing else */
    uint32_t naps, retries; /* since its last headway: such glances, and those with a timeout */
    struct tally *tallies;  /* by first use */
    size_t tally_count;

    /* The inference's own. */
    uint64_t home;         /* the id of the queue that it works for, or 0 */
    uint32_t takes, rests; /* there, as entered in the queue's books */
    bool awaits_take;      /* its latest lock there has not found a task yet */
    uint64_t task_began;   /* `seq` when it was last there */
    uint64_t task_glance;  /* the glance that saw that */
    uint64_t rounds;       /* grows as it comes back for more */
    bool idle;

    uint64_t served; /* the id of the pool that a look last showed it in, or 0 */
    struct thread_record *prev, *next;
    UT_hash_handle hh; /* by tid, the latest thread to have it */
};

struct record_cache {
    struct reader *reader;
    struct thread_record *threads; /* the live ones, and those that ended lately */
    struct thread_record *by_tid;
    struct tenant *tenants; /* by slot */
    size_t tenant_count, ended_count;
    uint64_t glances;
    int64_t now_ms;
    uint64_t tasks; /* that described pools have started */

    bool changed, new_threads; /* in the latest glance */
    bool lost_threads;         /* some came and went unseen before it */
    bool joined_late;          /* the process had run for a while before the first glance */
    bool partial;              /* the threads that it holds are not all that there have been */
};

void record_cache_init(struct record_cache *records, struct reader *reader, bool joined_late);
void record_cache_deinit(struct record_cache *records);
/* False if the record is no longer readable. */
bool record_cache_glance(struct record_cache *records, int64_t now_ms);

struct thread_record *record_cache_find(const struct record_cache *records, pid_t inner_tid);

/* The site of the wait that the thread is in, or of the mutex that it waits with; or NULL. */
struct tally *thread_record_wait(const struct thread_record *recorded);
struct tally *thread_record_wait_lock(const struct thread_record *recorded);
/* The site of the wait that it is in or was in last, or NULL. */
struct tally *thread_record_last_wait(const struct thread_record *recorded);
/* The site of its latest event, or NULL. */
const struct tally *thread_record_latest(const struct thread_record *recorded);
/* The tally of a site that was copied from the thread's slot, or NULL. */
const struct tally *thread_record_tally(const struct thread_record *recorded,
                                        const struct site *site);

#define FOR_EACH_TALLY(tally, recorded) \
    FOR_EACH(tally, (recorded)->tallies, (recorded)->tally_count)

static inline bool is_wait(enum event event)
{
    return event >= EVENT_COND_WAIT && event < EVENTS;
}

/* By pthread_create(), unlike the first thread. */
static inline bool was_created(const struct thread_record *recorded)
{
    return recorded->slot->routine != 0;
}
