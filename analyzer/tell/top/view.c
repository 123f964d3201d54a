#include "tell/top/view.h"

#include "base/macros.h"
#include "tell/scratch.h"
#include "tell/top/state.h"
#include "tell/words/escape.h"
#include "tell/words/load.h"
#include "tell/words/terms.h"

#include <utlist.h>

enum {
    MOST_SITES = 8,
    FEWEST_SITES = 3,  /* however many pools want the room */
    OTHER_LINES = 9,   /* than those of pools and sites */
    POOL_COLUMNS = 70, /* than the name */
    SHORTEST_NAME = 10,
    LONGEST_NAME = 32,
};
static const double mostly = 0.75;

/* Worst last. */
enum health {
    IDLE,
    WORKING,
    BUSY,
    BLOCKING,
    NEARLY_STARVED,
    STALLED,
    SATURATED,
    STARVED,
    DEADLOCKED,
    HEALTHS
};

static const struct {
    const char *word;
    enum tone tone;
} healths[HEALTHS] = {
    [IDLE] = {"idle", TONE_PLAIN},
    [WORKING] = {"ok", TONE_PLAIN},
    [BUSY] = {"busy", TONE_PLAIN},
    [BLOCKING] = {"mostly blocked", TONE_WARNING},
    [NEARLY_STARVED] = {"nearly starved", TONE_WARNING},
    [STALLED] = {"all blocked", TONE_WARNING},
    [SATURATED] = {"SATURATION", TONE_ALARM},
    [STARVED] = {"STARVATION", TONE_ALARM},
    [DEADLOCKED] = {"DEADLOCK", TONE_ALARM},
};

static enum health health_of(const struct pool_state *pool)
{
    const struct pool_counts *now = &pool->now;
    if (pool->stuck && pool->kind == FINDING_SATURATION)
        return SATURATED;
    if (pool->stuck)
        return pool->kind == FINDING_DEADLOCK ? DEADLOCKED : STARVED;
    if (now->idle == now->workers)
        return now->load.served_per_s > 0 ? WORKING : IDLE;
    if (now->blocked == now->workers && now->stalled_ms > 0 && now->load.served_per_s <= 0)
        return STALLED;
    if (now->load.blocked_share >= mostly)
        return now->queued > 0 ? NEARLY_STARVED : BLOCKING;
    return now->idle ? WORKING : BUSY;
}

struct pool_row {
    const char *name;
    const struct pool_state *pool;
};

struct view {
    struct arena *arena;
    struct pool_row *rows;
    size_t row_count;
    struct view_line *lines;
    size_t name_width;
};

static void add(struct view *view, enum tone tone, const char *text)
{
    struct view_line *line = ARENA_NEW(view->arena, struct view_line);
    *line = (struct view_line){.text = text, .tone = tone};
    DL_APPEND(view->lines, line);
}

static const char *name_cell(const struct view *view, const char *name)
{
    return padded(view->arena, clipped(view->arena, name, view->name_width), view->name_width);
}

#define POOL_ROW "%s %7s %7s %5s %7s %7s %7s %7s  %s"

static void add_pool(struct view *view, const struct pool_row *row)
{
    struct arena *arena = view->arena;
    const struct pool_counts *now = &row->pool->now;
    enum health health = health_of(row->pool);
    const char *longest = now->blocked ? "brief" : "-"; /* no wait has outlasted a look */
    if (now->longest_block_ms)
        longest = say_duration(arena, now->longest_block_ms);
    add(view, healths[health].tone,
        arena_printf(arena, POOL_ROW, name_cell(view, row->name), say_number(arena, now->running),
                     say_number(arena, now->blocked), say_number(arena, now->idle),
                     now->queued < 0 ? "?" : say_number(arena, now->queued),
                     say_delay(arena, now->load.delay_ms), say_rate(arena, now->load.served_per_s),
                     longest, healths[health].word));
}

static void add_pools(struct view *view, size_t limit)
{
    if (!view->row_count) {
        add(view, TONE_PLAIN, "no pool seen so far");
        return;
    }
    add(view, TONE_HEADING,
        arena_printf(view->arena, POOL_ROW, name_cell(view, "POOL"), "RUNNING", "BLOCKED", "IDLE",
                     "BACKLOG", "DELAY", "TASKS/S", "LONGEST", "STATE"));
    /* By tone, not by health, so that the rows of sound pools do not trade places all the time. */
    static const enum tone order[] = {TONE_ALARM, TONE_WARNING, TONE_PLAIN};
    size_t count = 0;
    FOR_EACH(tone, order, COUNT_OF(order))
        FOR_EACH(row, view->rows, view->row_count)
            if (healths[health_of(row->pool)].tone == *tone && count++ < limit)
                add_pool(view, row);
    if (count > limit)
        add(view, TONE_PLAIN,
            say_both(view->arena, "and", " ", say_count(view->arena, count - limit, "more pool")));
}

#define SITE_ROW "%s %7s %12s  %s"

static void add_sites(struct view *view, const struct blocking_site *site, size_t limit)
{
    struct arena *arena = view->arena;
    if (!site)
        return;
    add(view, TONE_PLAIN, "");
    add(view, TONE_HEADING,
        arena_printf(arena, SITE_ROW, name_cell(view, "POOL"), "NOW", "WORKER TIME", "BLOCKED IN"));
    for (; site && limit && (site->blocked || site->blocked_ms); site = site->hh.next, limit--)
        add(view, TONE_PLAIN,
            arena_printf(arena, SITE_ROW, name_cell(view, site->pool),
                         say_number(arena, site->blocked), say_duration(arena, site->blocked_ms),
                         site->site));
}

/* The pools of other processes than the first go by their pid too. */
static void list_pools(struct view *view, const struct top *top, size_t width)
{
    size_t count = 0, longest = 0;
    for (const struct top_process *process = top->processes; process; process = process->hh.next)
        count += HASH_COUNT(process->states.pools);
    view->rows = ARENA_ARRAY(view->arena, struct pool_row, count);
    for (const struct top_process *process = top->processes; process; process = process->hh.next)
        for (const struct pool_state *pool = process->states.pools; pool; pool = pool->hh.next) {
            const char *name = process == top->processes
                                   ? pool->name
                                   : arena_printf(view->arena, "%s %d", pool->name, process->pid);
            view->rows[view->row_count++] = (struct pool_row){name, pool};
            longest = MAX(longest, character_count(name));
        }
    size_t room = MIN(width - MIN(width, POOL_COLUMNS), LONGEST_NAME);
    view->name_width = MAX(MIN(longest, room), SHORTEST_NAME);
}

static void add_heading(struct view *view, const struct top *top)
{
    struct arena *arena = view->arena;
    const char *title = top->processes->title, *clients = NULL, *caveat = NULL;
    size_t others = HASH_COUNT(top->processes) - 1;
    if (others)
        title = say_both(arena, title, ", and ", say_count(arena, others, "more process"));
    add(view, TONE_TITLE,
        say_both(arena, title, "; watched for ",
                 say_duration(arena, top->last_ms - top->first_ms)));
    /* Workers share their listeners and their runtime, so one speaks for all. */
    for (const struct top_process *process = top->processes; process; process = process->hh.next) {
        clients = clients ?: process->clients;
        caveat = caveat ?: process->caveat;
    }
    if (top->latest_finding)
        add(view, TONE_WARNING, say_both(arena, "latest", ": ", top->latest_finding));
    if (clients)
        add(view, TONE_PLAIN, clients);
    if (caveat)
        add(view, TONE_WARNING, say_both(arena, "caveat", ": ", caveat));
    add(view, TONE_PLAIN, "");
}

struct view_line *top_view(struct arena *arena, const struct top *top, size_t width, size_t height)
{
    struct view view = {.arena = arena};
    if (!top->processes || !top->processes->title) {
        add(&view, TONE_TITLE, "poolwatch: taking a first look");
        return view.lines;
    }
    list_pools(&view, top, width);
    add_heading(&view, top);
    size_t rows = MAX(height, OTHER_LINES + FEWEST_SITES + 1) - OTHER_LINES;
    size_t pools = MIN(view.row_count, rows - FEWEST_SITES);
    add_pools(&view, pools);
    add_sites(&view, top->sites, MIN(rows - pools, MOST_SITES));
    return view.lines;
}

void top_print(FILE *out, const struct top *top)
{
    SCRATCH(arena);
    const struct view_line *line;
    DL_FOREACH(top_view(arena, top, SIZE_MAX, SIZE_MAX), line)
        fprintf(out, "%s\n", line->text);
    fputc('\n', out);
}
