/* What the record has said of each thread, kept up to date a glance at a time. */
#pragma once

#include "pools/recorded/reader.h"

#include <uthash.h>

/* What a site means to the pool that it belongs to. */
enum use { USE_OTHER, USE_TAKE, USE_IDLE, USE_SUBMIT };

struct tally {
    struct site site;
    uint8_t index; /* in the slot */
    enum event event;
    uint64_t object, caller;
    uint32_t depth; /* bytes of stack in use */

    /* For the inference, which needs them to last as long as the site does. */
    enum use use;
    uint32_t booked;      /* how much of the site's count is in its queue's balance */
    uint32_t booked_idle; /* likewise of its waits */
    uint32_t seen_count;
    uint32_t rounds; /* glances in which its count rose */
};

struct history {
    struct slot *slot; /* all but the sites, which are the tallies */
    pid_t tid;
    bool alive;
    bool changed;          /* in the latest glance */
    int64_t changed_ms;    /* when it last did */
    uint64_t headway;      /* grows whenever it shows that its task is getting on */
    uint32_t retries;      /* glances in a row in which it did nothing but time out or sleep */
    uint32_t naps;         /* those of them in which it only slept */
    struct tally *tallies; /* by first use */
    size_t tally_count;
    struct queue *home; /* inferred */
    struct history *prev, *next;
    UT_hash_handle hh; /* by tid, the latest thread to have it */
};

struct ledger {
    struct reader *reader;
    struct history *threads; /* the live ones, and those that ended lately */
    struct history *by_tid;
    struct tenant *tenants; /* by slot */
    size_t tenant_count, ended_count;
    bool changed;      /* in the latest glance */
    bool lost_threads; /* some came and went unseen before it */
    int64_t now_ms;
};

void ledger_init(struct ledger *ledger, struct reader *reader);
void ledger_deinit(struct ledger *ledger);
/* False if the record is no longer readable. */
bool ledger_glance(struct ledger *ledger, int64_t now_ms);

struct history *ledger_find(const struct ledger *ledger, pid_t inner_tid);

/* The site of the wait that the thread is in, or of the mutex that it waits with; or NULL. */
struct tally *history_wait(const struct history *history);
struct tally *history_wait_lock(const struct history *history);
/* The site of its latest event, or NULL. */
const struct tally *history_latest(const struct history *history);
/* The tally of a site that was copied from the thread's slot, or NULL. */
const struct tally *history_tally(const struct history *history, const struct site *site);

static inline bool is_wait(enum event event)
{
    return event >= EVENT_COND_WAIT && event < EVENTS;
}
