#include "report/top/view.h"

#include "base/macros.h"
#include "report/scratch.h"
#include "report/top/state.h"
#include "report/words/escape.h"
#include "report/words/terms.h"

#include <utlist.h>

enum {
    MOST_SITES = 8,
    FEWEST_SITES = 3,  /* however many pools want the room */
    OTHER_LINES = 8,   /* than those of pools and sites */
    POOL_COLUMNS = 66, /* than the name */
    SHORTEST_NAME = 12,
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
    [STARVED] = {"STARVATION", TONE_ALARM},
    [DEADLOCKED] = {"DEADLOCK", TONE_ALARM},
};

static enum health health_of(const struct roster_pool *pool)
{
    const struct pool_counts *now = &pool->now;
    if (pool->episode != NO_EPISODE)
        return pool->episode == FINDING_DEADLOCK ? DEADLOCKED : STARVED;
    if (now->idle == now->workers)
        return pool->tasks_per_s > 0 ? WORKING : IDLE;
    if (now->blocked == now->workers && now->stalled_ms > 0 && pool->tasks_per_s <= 0)
        return STALLED;
    if (pool->blocked_share >= mostly)
        return now->queued > 0 ? NEARLY_STARVED : BLOCKING;
    return now->idle ? WORKING : BUSY;
}

struct view {
    struct arena *arena;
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

#define POOL_ROW "%s %7s %7s %6s %9s %9s %8s  %s"

static void add_pool(struct view *view, const struct roster_pool *pool)
{
    struct arena *arena = view->arena;
    const struct pool_counts *now = &pool->now;
    enum health health = health_of(pool);
    const char *rate = pool->tasks_per_s < 0
                           ? "?"
                           : say_number(arena, (uint64_t)MIN(pool->tasks_per_s + 0.5, UINT32_MAX));
    const char *longest = now->blocked ? "brief" : "-"; /* no wait has outlasted a look */
    if (now->longest_block_ms)
        longest = say_duration(arena, now->longest_block_ms);
    add(view, healths[health].tone,
        arena_printf(arena, POOL_ROW, name_cell(view, pool->name), say_number(arena, now->running),
                     say_number(arena, now->blocked), say_number(arena, now->idle),
                     now->queued < 0 ? "?" : say_number(arena, now->queued), rate, longest,
                     healths[health].word));
}

static void add_pools(struct view *view, const struct roster *roster, size_t limit)
{
    if (!roster->pools) {
        add(view, TONE_PLAIN, "no pool seen so far");
        return;
    }
    add(view, TONE_HEADING,
        arena_printf(view->arena, POOL_ROW, name_cell(view, "POOL"), "RUNNING", "BLOCKED", "IDLE",
                     "BACKLOG", "TASKS/S", "LONGEST", "STATE"));
    /* By tone, not by health, so that the rows of sound pools do not trade places all the time. */
    static const enum tone order[] = {TONE_ALARM, TONE_WARNING, TONE_PLAIN};
    size_t count = 0;
    FOR_EACH(tone, order, COUNT_OF(order))
        for (const struct roster_pool *pool = roster->pools; pool; pool = pool->hh.next)
            if (healths[health_of(pool)].tone == *tone && count++ < limit)
                add_pool(view, pool);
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

static size_t name_width(const struct roster *roster, size_t width)
{
    size_t longest = 0;
    for (const struct roster_pool *pool = roster->pools; pool; pool = pool->hh.next)
        longest = MAX(longest, character_count(pool->name));
    size_t room = MIN(width - MIN(width, POOL_COLUMNS), LONGEST_NAME);
    return MAX(MIN(longest, room), SHORTEST_NAME);
}

struct view_line *top_view(struct arena *arena, const struct top *top, size_t width, size_t height)
{
    struct view view = {.arena = arena, .name_width = name_width(&top->roster, width)};
    if (!top->title) {
        add(&view, TONE_TITLE, "poolwatch: taking a first look");
        return view.lines;
    }
    add(&view, TONE_TITLE,
        arena_printf(arena, "%s; watched for %s", top->title,
                     say_duration(arena, top->last_ms - top->first_ms)));
    if (top->latest_finding)
        add(&view, TONE_WARNING, say_both(arena, "latest", ": ", top->latest_finding));
    if (top->caveat)
        add(&view, TONE_WARNING, say_both(arena, "caveat", ": ", top->caveat));
    add(&view, TONE_PLAIN, "");

    size_t rows = MAX(height, OTHER_LINES + FEWEST_SITES + 1) - OTHER_LINES;
    size_t pools = MIN(HASH_COUNT(top->roster.pools), rows - FEWEST_SITES);
    add_pools(&view, &top->roster, pools);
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
