#include "tell/blocked_time.h"

#include "base/macros.h"

#include <utlist.h>

enum {
    /* With so many workers' stacks, a site that has most of the time seldom comes second. */
    ENOUGH_STACKS = 32,
    /* A small pool gets fewer, not to delay the report, and fewer still if looks may pause it. */
    ENOUGH_LOOKS = 10,
    ENOUGH_MANAGED_LOOKS = 4,
    /* Then it waits for a look that finds a worker at the largest site, which is to be marked. */
    MOST_EXTRA_LOOKS = 5,
    /* A runtime may be slow to give its stacks, and the report matters more than its shares. */
    MOST_SAMPLING_MS = 600,
};

struct pool_samples {
    struct arena arena;
    struct blocked_site *sites; /* `share` holds a count */
    int looks, stacks;
    int64_t began_ms;
};

static void release(void *entry)
{
    struct pool_samples *samples = entry;
    if (samples->looks)
        arena_deinit(&samples->arena);
    *samples = (struct pool_samples){0};
}

void blocked_time_deinit(struct blocked_time *time)
{
    id_table_clear(&time->pools, release);
}

static bool is_at(const struct waiters *waiters, const struct blocked_site *site)
{
    return waiters->activity == ACTIVITY_BLOCKED && stack_equal(waiters->stack, site->stack);
}

static void add_sample(struct pool_samples *samples, const struct waiters *waiters)
{
    struct blocked_site *site = samples->sites;
    while (site && !is_at(waiters, site))
        site = site->next;
    if (!site) {
        site = ARENA_NEW(&samples->arena, struct blocked_site);
        site->stack = stack_copy(&samples->arena, waiters->stack);
        site->wait = waiters->wait;
        DL_APPEND(samples->sites, site);
    }
    site->share += (double)waiters->count;
    samples->stacks += (int)waiters->count;
}

static int largest_first(const struct blocked_site *a, const struct blocked_site *b)
{
    return (a->share < b->share) - (a->share > b->share);
}

/* False if no worker is there now. */
static bool put_first(struct party *party, const struct blocked_site *site)
{
    struct waiters *waiters = party->waiters;
    /* Those who hold what the others wait for are to blame, however few they are. */
    if (waiters && waiters->holds && !party->is_resource)
        return true;
    while (waiters && !is_at(waiters, site))
        waiters = waiters->next;
    if (!waiters || waiters == party->waiters)
        return waiters != NULL;
    DL_DELETE(party->waiters, waiters);
    DL_PREPEND(party->waiters, waiters);
    return true;
}

/* Sorts the sites, and the party's workers by them. */
static bool has_enough(struct pool_samples *samples, struct party *party, bool may_pause)
{
    int enough_looks = may_pause ? ENOUGH_MANAGED_LOOKS : ENOUGH_LOOKS;
    DL_SORT(samples->sites, largest_first);
    if (samples->sites && !put_first(party, samples->sites))
        return samples->looks >= enough_looks + MOST_EXTRA_LOOKS;
    return samples->stacks >= ENOUGH_STACKS || samples->looks >= enough_looks;
}

bool blocked_time_sample(struct blocked_time *time, const struct scene *scene,
                         struct finding *finding)
{
    struct arena *arena = scene->arena;
    struct party *party = finding->parties;
    struct pool_samples *samples = ID_TABLE_GET(&time->pools, party->id, struct pool_samples);
    if (scene->round->now_ms - samples->began_ms > party->stalled_ms)
        release(samples); /* they are of an earlier backlog, which passed before it was reported */
    if (!samples->looks++) {
        arena_init(&samples->arena);
        samples->began_ms = scene->round->now_ms;
    }
    for (const struct waiters *waiters = party->waiters; waiters; waiters = waiters->next)
        if (waiters->activity == ACTIVITY_BLOCKED && waiters->stack)
            add_sample(samples, waiters);
    if (!has_enough(samples, party, scene_host(scene, finding->pid)->facts->threads->managed) &&
        scene->round->now_ms - samples->began_ms < MIN(scene->stall_ms, MOST_SAMPLING_MS))
        return false;

    for (const struct blocked_site *counted = samples->sites; counted; counted = counted->next) {
        struct blocked_site *site = ARENA_NEW(arena, struct blocked_site);
        site->stack = stack_copy(arena, counted->stack);
        site->wait = counted->wait;
        site->share = counted->share / samples->stacks;
        DL_APPEND(party->sites, site);
    }
    release(samples);
    return true;
}
