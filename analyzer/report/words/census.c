#include "report/words/census.h"

#include "base/macros.h"
#include "report/words/blame.h"
#include "report/words/escape.h"
#include "report/words/fold.h"
#include "report/words/terms.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { LONGEST_NAME = 32, CALLERS = 1 };

const struct census_row census_heading = {
    .cells = {"pool or threads", "threads", "running", "blocked", "idle", "queued", "mostly in"}};

int party_running(const struct party *party)
{
    return (int)MAX((int64_t)party->workers - party->blocked - party->idle, 0);
}

/* The largest group that is blocked, or else the largest that is not idle. */
static const struct waiters *most_telling(const struct party *party)
{
    const struct waiters *waiters, *best = NULL;
    DL_FOREACH(party->waiters, waiters) {
        if (!blamed_frame(waiters->stack) || (party->is_pool && waiters->activity == ACTIVITY_IDLE))
            continue;
        bool same = best && best->activity == waiters->activity;
        if (!best || (same ? waiters->count > best->count : waiters->activity == ACTIVITY_BLOCKED))
            best = waiters;
    }
    return best;
}

/* One party, or several groups of threads added up. */
struct tally {
    const char *name, *where;
    bool is_pool;
    uint64_t threads, running, blocked, idle;
    int64_t queued;
    size_t order;
};

static struct tally tally_of(struct arena *arena, const struct party *party, size_t order)
{
    const struct waiters *waiters = most_telling(party);
    return (struct tally){
        .name = clipped(arena, say_name(arena, party->name), LONGEST_NAME),
        .where = waiters ? say_call_chain(arena, waiters->stack, CALLERS) : "",
        .is_pool = party->is_pool,
        .threads = party->workers,
        .running = party_running(party),
        .blocked = party->blocked,
        .idle = party->idle,
        .queued = party->queued,
        .order = order,
    };
}

/* 0 for two that may be added up. */
static int compare_looks(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    if (a->is_pool != b->is_pool)
        return b->is_pool - a->is_pool;
    if (a->is_pool)
        return a->order < b->order ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : strcmp(a->where, b->where);
}

static int compare_interest(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    if (a->is_pool == b->is_pool && a->blocked != b->blocked)
        return a->blocked > b->blocked ? -1 : 1;
    if (a->is_pool == b->is_pool && a->threads != b->threads)
        return a->threads > b->threads ? -1 : 1;
    return compare_looks(a, b);
}

static size_t add_up_alike(struct tally *tallies, size_t count)
{
    qsort(tallies, count, sizeof *tallies, compare_looks);
    size_t kept = 0;
    FOR_EACH(tally, tallies, count) {
        if (!kept || compare_looks(&tallies[kept - 1], tally) != 0) {
            tallies[kept++] = *tally;
            continue;
        }
        struct tally *sum = &tallies[kept - 1];
        sum->threads += tally->threads;
        sum->running += tally->running;
        sum->blocked += tally->blocked;
        sum->idle += tally->idle;
    }
    return kept;
}

static struct census_row row_of(struct arena *arena, const struct tally *tally)
{
    const char *queued = tally->queued < 0 ? "?" : say_number(arena, tally->queued);
    return (struct census_row){
        .cells =
            {
                [CENSUS_NAME] =
                    tally->is_pool ? arena_printf(arena, "pool \"%s\"", tally->name) : tally->name,
                [CENSUS_THREADS] = say_number(arena, tally->threads),
                [CENSUS_RUNNING] = say_number(arena, tally->running),
                [CENSUS_BLOCKED] = say_number(arena, tally->blocked),
                [CENSUS_IDLE] =
                    tally->is_pool || tally->idle ? say_number(arena, tally->idle) : "-",
                [CENSUS_QUEUED] = tally->is_pool ? queued : "-",
                [CENSUS_WHERE] = tally->where,
            },
        .threads = tally->threads,
    };
}

struct census census_of(struct arena *arena, const struct overview *overview)
{
    size_t count, order = 0;
    const struct party *party;
    DL_COUNT(overview->parties, party, count);
    struct tally *tallies = ARENA_ARRAY(arena, struct tally, count);
    DL_FOREACH(overview->parties, party) {
        tallies[order] = tally_of(arena, party, order);
        order++;
    }
    count = add_up_alike(tallies, count);
    qsort(tallies, count, sizeof *tallies, compare_interest);

    struct census census = {ARENA_ARRAY(arena, struct census_row, count), count};
    for (size_t i = 0; i < count; i++)
        census.rows[i] = row_of(arena, &tallies[i]);
    return census;
}

const char *say_census(struct arena *arena, const struct overview *overview)
{
    size_t pools = 0;
    const struct party *party;
    DL_FOREACH(overview->parties, party)
        pools += party->is_pool;
    return arena_printf(arena, "%s: %s, %s", say_process(arena, overview->program, overview->pid),
                        say_count(arena, overview->thread_count, "thread"),
                        say_count(arena, pools, "pool"));
}
