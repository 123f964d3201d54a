#include "report/roster.h"

#include "base/macros.h"
#include "report/scratch.h"
#include "report/words/census.h"
#include "report/words/terms.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

enum { SMOOTHING_MS = 2000 };

static void forget(struct roster *roster, struct roster_pool *pool)
{
    HASH_DEL(roster->pools, pool);
    free(pool->name);
    free(pool);
}

void roster_deinit(struct roster *roster)
{
    while (roster->pools)
        forget(roster, roster->pools);
}

static struct roster_pool *find(const struct roster *roster, uint64_t id)
{
    struct roster_pool *pool;
    HASH_FIND(hh, roster->pools, &id, sizeof id, pool);
    return pool;
}

static struct pool_counts counts_of(const struct party *party)
{
    return (struct pool_counts){
        .workers = party->workers,
        .max_workers = party->max_workers,
        .running = party_running(party),
        .blocked = party->blocked,
        .idle = party->idle,
        .queued = party->queued,
        .stalled_ms = party->stalled_ms,
        .longest_block_ms = party->longest_block_ms,
        .tasks_started = party->tasks_started,
    };
}

static struct roster_pool *enrol(struct roster *roster, const struct party *party)
{
    struct roster_pool *pool = find(roster, party->id);
    if (!pool) {
        pool = xmalloc(sizeof *pool);
        *pool = (struct roster_pool){
            .id = party->id, .now = counts_of(party), .episode = NO_EPISODE, .tasks_per_s = -1};
        HASH_ADD(hh, roster->pools, id, sizeof pool->id, pool);
    }
    SCRATCH(arena); /* workers often name themselves a little after they start */
    free(pool->name);
    pool->name = xstrdup(say_name(arena, party->name));
    return pool;
}

static void update(struct roster_pool *pool, struct pool_counts now, int64_t elapsed_ms)
{
    double share = now.workers ? (double)now.blocked / now.workers : 0;
    double weight = pool->seen ? (double)elapsed_ms / (double)(elapsed_ms + SMOOTHING_MS) : 1;
    pool->blocked_share += (share - pool->blocked_share) * weight;

    uint64_t before = pool->now.tasks_started;
    if (!pool->seen || !now.tasks_started || now.tasks_started < before)
        pool->tasks_per_s = -1;
    else if (elapsed_ms > 0)
        pool->tasks_per_s = (double)(now.tasks_started - before) * 1000 / (double)elapsed_ms;
    pool->now = now;
    pool->seen = pool->present = true;
}

void roster_note_overview(struct roster *roster, const struct overview *overview,
                          int64_t elapsed_ms)
{
    const struct party *party;
    DL_FOREACH(overview->parties, party)
        if (party->is_pool)
            update(enrol(roster, party), counts_of(party), elapsed_ms);

    struct roster_pool *pool, *rest;
    HASH_ITER(hh, roster->pools, pool, rest) {
        /* An episode is not reported twice, so it must outlast a look that misses its pool. */
        if (pool->present || pool->episode != NO_EPISODE)
            pool->present = false;
        else
            forget(roster, pool);
    }
}

void roster_note_finding(struct roster *roster, const struct finding *finding)
{
    if (finding->kind >= FINDING_SATURATION)
        enrol(roster, finding->parties)->episode = finding->kind;
}

void roster_note_recovery(struct roster *roster, const struct recovery *recovery)
{
    struct roster_pool *pool = find(roster, recovery->finding->parties->id);
    if (pool)
        pool->episode = NO_EPISODE;
}
