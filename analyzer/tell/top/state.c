#include "tell/top/state.h"

#include "base/hash.h"
#include "tell/scratch.h"
#include "tell/words/blame.h"
#include "tell/words/fold.h"
#include "tell/words/load.h"
#include "tell/words/sentences.h"
#include "tell/words/table.h"
#include "tell/words/terms.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

enum { MOST_SITES = 1024, CALLERS = 1 };

static void set_text(char **slot, const char *text)
{
    free(*slot);
    *slot = text && *text ? xstrdup(text) : NULL;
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

static struct top_process *find_or_add(struct top *top, pid_t pid)
{
    struct top_process *process;
    HASH_FIND_INT(top->processes, &pid, process);
    if (!process) {
        process = XCNEW(struct top_process);
        process->pid = pid;
        HASH_ADD_INT(top->processes, pid, process);
    }
    return process;
}

static void clear_blocked(struct top *top, pid_t pid)
{
    for (struct blocking_site *site = top->sites; site; site = site->hh.next)
        if (site->pid == pid)
            site->blocked = 0;
}

void top_note_departure(struct top *top, pid_t pid)
{
    struct top_process *process = find_or_add(top, pid);
    clear_blocked(top, pid);
    HASH_DEL(top->processes, process);
    pool_states_deinit(&process->states);
    free(process->title);
    free(process->caveat);
    free(process->clients);
    free(process);
}

void top_destroy(struct top *top)
{
    if (!top)
        return;
    keep_sites(top, 0);
    while (top->processes)
        top_note_departure(top, top->processes->pid);
    free(top->latest_finding);
    free(top);
}

static void note_waiters(struct top *top, pid_t pid, const struct party *party,
                         const struct waiters *waiters, int64_t elapsed_ms)
{
    SCRATCH(arena);
    const char *place = say_call_chain(arena, waiters->stack, CALLERS);
    uint64_t key = hash_text(hash_number(hash_number(HASH_SEED, pid), party->id), place);
    struct blocking_site *site;
    HASH_FIND(hh, top->sites, &key, sizeof key, site);
    if (!site) {
        site = xmalloc(sizeof *site);
        *site = (struct blocking_site){.pool = xstrdup(say_name(arena, party->name)),
                                       .site = xstrdup(place),
                                       .pid = pid,
                                       .key = key};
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
    clear_blocked(top, overview->pid);
    const struct party *party;
    const struct waiters *waiters;
    DL_FOREACH(overview->parties, party)
        DL_FOREACH(party_has_queue(party) ? party->waiters : NULL, waiters)
            if (waiters->activity == ACTIVITY_BLOCKED && blamed_frame(waiters->stack))
                note_waiters(top, overview->pid, party, waiters, elapsed_ms);
    HASH_SORT(top->sites, compare_sites);
    keep_sites(top, MOST_SITES);
}

void top_note_overview(struct top *top, const struct overview *overview, int64_t now_ms)
{
    SCRATCH(arena);
    struct top_process *process = find_or_add(top, overview->pid);
    int64_t elapsed_ms = process->title ? now_ms - process->last_ms : 0;
    top->first_ms = top->first_ms ?: now_ms;
    top->last_ms = process->last_ms = now_ms;

    set_text(&process->title, say_table_title(arena, overview));
    const struct caveat *caveat, *gravest = overview->caveats;
    DL_FOREACH(overview->caveats, caveat)
        gravest = caveat->blind && !gravest->blind ? caveat : gravest;
    set_text(&process->caveat, gravest ? say_prose(arena, gravest->text) : NULL);
    set_text(&process->clients, say_clients(arena, overview->clients));
    pool_states_note_overview(&process->states, overview);
    note_sites(top, overview, elapsed_ms);
}

void top_note_finding(struct top *top, const struct finding *finding)
{
    SCRATCH(arena);
    pool_states_note_finding(&find_or_add(top, finding->pid)->states, finding);
    set_text(&top->latest_finding,
             say_both(arena, say_gist(arena, finding), ": ", say_headline(arena, finding)));
}

void top_note_recovery(struct top *top, const struct recovery *recovery)
{
    SCRATCH(arena);
    pool_states_note_recovery(&find_or_add(top, recovery->finding->pid)->states, recovery);
    set_text(&top->latest_finding,
             say_both(arena, say_gist(arena, recovery->finding), ": recovered after ",
                      say_duration(arena, recovery->lasted_ms)));
}
