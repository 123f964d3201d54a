#include "report/words/census.h"

#include "base/macros.h"
#include "report/words/escape.h"
#include "report/words/fold.h"
#include "report/words/terms.h"

#include <utlist.h>

enum { LONGEST_NAME = 32 };

const struct census_row census_heading = {
    {"pool or threads", "threads", "running", "blocked", "idle", "queued", "mostly in"}};

int party_running(const struct party *party)
{
    return (int)MAX((int64_t)party->workers - party->blocked - party->idle, 0);
}

/* The largest group that is blocked, or else the largest that is not idle. */
static const struct waiters *most_telling(const struct party *party)
{
    const struct waiters *waiters, *best = NULL;
    DL_FOREACH(party->waiters, waiters) {
        if (!stack_culprit(waiters->stack) ||
            (party->is_pool && waiters->activity == ACTIVITY_IDLE))
            continue;
        bool same = best && best->activity == waiters->activity;
        if (!best || (same ? waiters->count > best->count : waiters->activity == ACTIVITY_BLOCKED))
            best = waiters;
    }
    return best;
}

struct census_row census_row_of(struct arena *arena, const struct party *party)
{
    const char *name = clipped(arena, say_name(arena, party->name), LONGEST_NAME);
    const char *queued = party->queued < 0 ? "?" : say_number(arena, party->queued);
    const struct waiters *waiters = most_telling(party);
    return (struct census_row){{
        [CENSUS_NAME] = party->is_pool ? say_both(arena, "pool", " ", name) : name,
        [CENSUS_THREADS] = say_number(arena, party->workers),
        [CENSUS_RUNNING] = say_number(arena, party_running(party)),
        [CENSUS_BLOCKED] = say_number(arena, party->blocked),
        [CENSUS_IDLE] = party->is_pool || party->idle ? say_number(arena, party->idle) : "-",
        [CENSUS_QUEUED] = party->is_pool ? queued : "-",
        [CENSUS_WHERE] = waiters ? say_site(arena, waiters->stack) : "",
    }};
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
