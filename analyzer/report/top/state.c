#include "report/top/state.h"

#include "base/hash.h"
#include "report/scratch.h"
#include "report/words/blame.h"
#include "report/words/census.h"
#include "report/words/fold.h"
#include "report/words/sentences.h"
#include "report/words/terms.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

enum { MOST_SITES = 1024, CALLERS = 1 };

static void set_text(char **slot, const char *text)
{
    free(*slot);
    *slot = text ? xstrdup(text) : NULL;
}

static void keep_sites(struct top *top, size_t count)
{
    struct blocking_site *site, *rest;
    HASH_ITER(hh, top->sites, site, rest) {
        if (count) {
            count--;
            continue;
        }
        HASH_DEL(top->sites, site);
        free(site->pool);
        free(site->site);
        free(site);
    }
}

struct top *top_create(void)
{
    return xcalloc(1, sizeof(struct top));
}

void top_destroy(struct top *top)
{
    if (!top)
        return;
    keep_sites(top, 0);
    roster_deinit(&top->roster);
    free(top->title);
    free(top->caveat);
    free(top->latest_finding);
    free(top);
}

static void note_waiters(struct top *top, const struct party *party, const struct waiters *waiters,
                         int64_t elapsed_ms)
{
    SCRATCH(arena);
    const char *place = say_call_chain(arena, waiters->stack, CALLERS);
    uint64_t key = hash_text(hash_number(HASH_SEED, party->id), place);
    struct blocking_site *site;
    HASH_FIND(hh, top->sites, &key, sizeof key, site);
    if (!site) {
        site = xmalloc(sizeof *site);
        *site = (struct blocking_site){
            .pool = xstrdup(say_name(arena, party->name)), .site = xstrdup(place), .key = key};
        HASH_ADD(hh, top->sites, key, sizeof key, site);
    }
    site->blocked += waiters->count;
    site->blocked_ms += (int64_t)waiters->count * elapsed_ms;
}

static int compare_sites(const struct blocking_site *a, const struct blocking_site *b)
{
    if (a->blocked_ms != b->blocked_ms)
        return a->blocked_ms > b->blocked_ms ? -1 : 1;
    return (a->blocked < b->blocked) - (a->blocked > b->blocked);
}

static void note_sites(struct top *top, const struct overview *overview, int64_t elapsed_ms)
{
    for (struct blocking_site *site = top->sites; site; site = site->hh.next)
        site->blocked = 0;
    const struct party *party;
    const struct waiters *waiters;
    DL_FOREACH(overview->parties, party)
        DL_FOREACH(party->is_pool ? party->waiters : NULL, waiters)
            if (waiters->activity == ACTIVITY_BLOCKED && blamed_frame(waiters->stack))
                note_waiters(top, party, waiters, elapsed_ms);
    HASH_SORT(top->sites, compare_sites);
    keep_sites(top, MOST_SITES);
}

void top_note_overview(struct top *top, const struct overview *overview, int64_t now_ms)
{
    SCRATCH(arena);
    if (!top->title)
        top->first_ms = top->last_ms = now_ms;
    int64_t elapsed_ms = now_ms - top->last_ms;
    top->last_ms = now_ms;

    set_text(&top->title, say_census(arena, overview));
    const struct caveat *caveat, *gravest = overview->caveats;
    DL_FOREACH(overview->caveats, caveat)
        gravest = caveat->blind && !gravest->blind ? caveat : gravest;
    set_text(&top->caveat, gravest ? say_prose(arena, gravest->text) : NULL);
    roster_note_overview(&top->roster, overview, elapsed_ms);
    note_sites(top, overview, elapsed_ms);
}

void top_note_finding(struct top *top, const struct finding *finding)
{
    SCRATCH(arena);
    roster_note_finding(&top->roster, finding);
    set_text(&top->latest_finding,
             say_both(arena, say_gist(arena, finding), ": ", say_headline(arena, finding)));
}

void top_note_recovery(struct top *top, const struct recovery *recovery)
{
    SCRATCH(arena);
    roster_note_recovery(&top->roster, recovery);
    set_text(&top->latest_finding,
             say_both(arena, say_gist(arena, recovery->finding), ": recovered after ",
                      say_duration(arena, recovery->lasted_ms)));
}
