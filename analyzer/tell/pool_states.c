#include "tell/pool_states.h"

#include "tell/scratch.h"
#include "tell/words/table.h"
#include "tell/words/terms.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

static void forget(struct pool_states *states, struct pool_state *pool)
{
    HASH_DEL(states->pools, pool);
    free(pool->name);
    free(pool);
}

void pool_states_deinit(struct pool_states *states)
{
    while (states->pools)
        forget(states, states->pools);
}

static struct pool_state *find(const struct pool_states *states, uint64_t id)
{
    struct pool_state *pool;
    HASH_FIND(hh, states->pools, &id, sizeof id, pool);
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
        .load = party->load,
    };
}

static struct pool_state *find_or_add(struct pool_states *states, const struct party *party)
{
    struct pool_state *pool = find(states, party->id);
    if (!pool) {
        pool = xmalloc(sizeof *pool);
        *pool = (struct pool_state){.id = party->id, .now = counts_of(party)};
        HASH_ADD(hh, states->pools, id, sizeof pool->id, pool);
    }
    SCRATCH(arena); /* workers often name themselves a little after they start */
    free(pool->name);
    pool->name = xstrdup(say_name(arena, party->name));
    return pool;
}

void pool_states_note_overview(struct pool_states *states, const struct overview *overview)
{
    struct pool_state *pool, *rest;
    const struct party *party;
    DL_FOREACH(overview->parties, party) {
        if (!party_has_queue(party))
            continue;
        pool = find_or_add(states, party);
        pool->now = counts_of(party);
        pool->present = true;
    }
    HASH_ITER(hh, states->pools, pool, rest) {
        /* An episode is not reported twice, so it must outlast a look that misses its pool. */
        if (pool->present || pool->stuck)
            pool->present = false;
        else
            forget(states, pool);
    }
}

void pool_states_note_finding(struct pool_states *states, const struct finding *finding)
{
    const struct party *cause = finding->parties, *party;
    DL_FOREACH(finding->kind >= FINDING_SATURATION ? cause : NULL, party) {
        /* Alerts are written for thread pools, so one that a resource holds up counts too. */
        if (party != cause && !(cause->is_resource && party->is_pool))
            continue;
        struct pool_state *pool = find_or_add(states, party);
        pool->stuck = true;
        pool->kind = finding->kind;
        pool->episode = finding->episode;
    }
}

void pool_states_note_recovery(struct pool_states *states, const struct recovery *recovery)
{
    const struct finding *finding = recovery->finding;
    for (struct pool_state *pool = states->pools; pool; pool = pool->hh.next)
        if (pool->id == finding->parties->id ||
            (pool->episode && pool->episode == finding->episode))
            pool->stuck = false;
}
