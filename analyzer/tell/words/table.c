#include "tell/words/table.h"

#include "base/macros.h"
#include "tell/words/blame.h"
#include "tell/words/escape.h"
#include "tell/words/fold.h"
#include "tell/words/load.h"
#include "tell/words/names.h"
#include "tell/words/sentences.h"
#include "tell/words/terms.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { LONGEST_NAME = 32, CALLERS = 1 };

const struct table_row table_heading = {.cells = {"pool or threads", "threads", "running",
                                                  "blocked", "idle", "queued", "delay", "tasks/s",
                                                  "mostly in", "why"}};

int party_running(const struct party *party)
{
    return (int)MAX((int64_t)party->workers - party->blocked - party->idle - party->unknown, 0);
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

/* "idle, since it waits for work; blocked, since it waits inside a task", by each one's largest
 * group. */
static const char *say_why(struct arena *arena, const struct party *party)
{
    const char *text = "";
    const int counts[] = {[ACTIVITY_IDLE] = party->idle,
                          [ACTIVITY_BLOCKED] = party->blocked,
                          [ACTIVITY_UNKNOWN] = party->unknown};
    for (enum activity activity = ACTIVITY_IDLE; activity <= ACTIVITY_UNKNOWN; activity++) {
        const struct waiters *waiters, *largest = NULL;
        DL_FOREACH(counts[activity] ? party->waiters : NULL, waiters)
            if (waiters->activity == activity && (!largest || waiters->count > largest->count))
                largest = waiters;
        if (largest && largest->why)
            text = say_both(arena, text, "; ",
                            arena_printf(arena, "%s, since %s", activity_names[activity],
                                         say_prose(arena, largest->why)));
    }
    return say_both(arena, text, "; ", party->doubt ? say_backlog(arena, party) : "");
}

/* One party, or several groups of threads added up. */
struct row_totals {
    const char *name, *where, *why;
    bool is_pool;
    bool is_own; /* it is in the user's code */
    uint64_t threads, running, blocked, idle;
    bool has_unknown; /* threads, which may be idle */
    int64_t queued;
    struct load load;
    size_t order;
};

static struct row_totals totals_of(struct arena *arena, const struct party *party, size_t order)
{
    const struct waiters *waiters = most_telling(party);
    struct party short_named = *party;
    short_named.name =
        clipped(arena, say_name(arena, party->name ?: thread_noun(party)), LONGEST_NAME);
    return (struct row_totals){
        .name = party_has_queue(party) ? say_party(arena, &short_named) : short_named.name,
        .where = waiters ? say_call_chain(arena, waiters->stack, CALLERS) : "",
        .why = say_why(arena, party),
        .is_pool = party_has_queue(party),
        .is_own = waiters && !blamed_frame(waiters->stack)->library,
        .threads = party->workers,
        .running = party_running(party),
        .blocked = party->blocked,
        .idle = party->idle,
        .has_unknown = party->unknown > 0,
        .queued = party->queued,
        .load = party->load,
        .order = order,
    };
}

/* 0 for two that may be added up. */
static int compare_looks(const void *left, const void *right)
{
    const struct row_totals *a = left, *b = right;
    if (a->is_pool != b->is_pool)
        return b->is_pool - a->is_pool;
    if (a->is_pool)
        return a->order < b->order ? -1 : 1;
    int by_name = strcmp(a->name, b->name);
    return by_name ? by_name : strcmp(a->where, b->where);
}

static int compare_interest(const void *left, const void *right)
{
    const struct row_totals *a = left, *b = right;
    if (!a->is_pool && !b->is_pool && a->is_own != b->is_own)
        return b->is_own - a->is_own;
    if (a->is_pool == b->is_pool && a->blocked != b->blocked)
        return a->blocked > b->blocked ? -1 : 1;
    if (a->is_pool == b->is_pool && a->threads != b->threads)
        return a->threads > b->threads ? -1 : 1;
    return compare_looks(a, b);
}

static size_t add_up_alike(struct row_totals *all, size_t count)
{
    qsort(all, count, sizeof *all, compare_looks);
    size_t kept = 0;
    FOR_EACH(totals, all, count) {
        if (!kept || compare_looks(&all[kept - 1], totals) != 0) {
            all[kept++] = *totals;
            continue;
        }
        struct row_totals *sum = &all[kept - 1];
        sum->threads += totals->threads;
        sum->running += totals->running;
        sum->blocked += totals->blocked;
        sum->idle += totals->idle;
    }
    return kept;
}

static struct table_row row_of(struct arena *arena, const struct row_totals *totals)
{
    const char *queued = totals->queued < 0 ? "?" : say_number(arena, totals->queued);
    const char *idle = totals->is_pool || totals->idle ? say_number(arena, totals->idle) : "-";
    return (struct table_row){
        .cells =
            {
                [COLUMN_NAME] = totals->name,
                [COLUMN_THREADS] = say_number(arena, totals->threads),
                [COLUMN_RUNNING] = say_number(arena, totals->running),
                [COLUMN_BLOCKED] = say_number(arena, totals->blocked),
                [COLUMN_IDLE] = totals->has_unknown ? "?" : idle,
                [COLUMN_QUEUED] = totals->is_pool ? queued : "-",
                [COLUMN_DELAY] = totals->is_pool ? say_delay(arena, totals->load.delay_ms) : "-",
                [COLUMN_THROUGHPUT] =
                    totals->is_pool ? say_rate(arena, totals->load.served_per_s) : "-",
                [COLUMN_WHERE] = totals->where,
                [COLUMN_WHY] = totals->why,
            },
        .threads = totals->threads,
    };
}

struct overview_table table_of(struct arena *arena, const struct overview *overview)
{
    size_t count, order = 0;
    const struct party *party;
    DL_COUNT(overview->parties, party, count);
    struct row_totals *all = ARENA_ARRAY(arena, struct row_totals, count);
    DL_FOREACH(overview->parties, party) {
        all[order] = totals_of(arena, party, order);
        order++;
    }
    count = add_up_alike(all, count);
    qsort(all, count, sizeof *all, compare_interest);

    struct overview_table table = {ARENA_ARRAY(arena, struct table_row, count), count};
    for (size_t i = 0; i < count; i++)
        table.rows[i] = row_of(arena, &all[i]);
    return table;
}

const char *say_table_title(struct arena *arena, const struct overview *overview)
{
    size_t pools = 0;
    const struct party *party;
    DL_FOREACH(overview->parties, party)
        pools += party->is_pool;
    return arena_printf(arena, "%s: %s, %s", say_process(arena, overview->program, overview->pid),
                        say_count(arena, overview->thread_count, "thread"),
                        say_count(arena, pools, "pool"));
}
