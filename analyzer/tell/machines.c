#include "tell/machines.h"

#include "base/hash.h"
#include "base/id_table.h"
#include "base/macros.h"
#include "tell/words/blame.h"

#include <string.h>
#include <utlist.h>

enum {
    /* The machines' clocks may differ, and each takes a while to notice. */
    SLACK_MS = 10000,
    /* Each is compared with all the others, so of a long log only the latest are. */
    MOST_INCIDENTS = 2000,
};

struct incident {
    struct saved_line *line; /* NULL once it has been joined to another */
    struct finding *finding;
    int64_t ended_ms;
};

static bool are_same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* A router or a load balancer may have rewritten one of the two addresses. */
static bool leads_to(const struct step *step, const struct process_identity *identity)
{
    for (const struct arrival *each = identity->arrivals; each; each = each->next)
        if (are_same(step->address, each->at) || are_same(step->from, each->from))
            return true;
    return false;
}

/* The step by which its waits leave the machine, or NULL. */
static struct step *way_out(const struct finding *finding)
{
    struct step *last = finding->chain && !finding->chain_is_cycle ? finding->chain->prev : NULL;
    return last && last->links && last->link == LINK_SOCKET && last->end == END_REMOTE ? last
                                                                                       : NULL;
}

static bool is_reached(const struct finding *finding, const struct step *exit)
{
    for (const struct step *step = finding->chain; step; step = step->next)
        if (leads_to(exit, &step->identity))
            return true;
    return leads_to(exit, &finding->identity);
}

static struct step *only_step(struct arena *arena, const struct finding *finding)
{
    struct step *step = ARENA_NEW(arena, struct step);
    *step = (struct step){finding->pid, finding->program, finding->identity, .prev = step};
    step->pool = finding->parties->is_pool ? finding->parties->name : NULL;
    if (guilty_waiters(finding)) {
        step->waiters = ARENA_NEW(arena, struct waiters);
        *step->waiters = *guilty_waiters(finding);
        step->waiters->prev = step->waiters;
        step->waiters->next = NULL;
    }
    return step;
}

static void absorb(struct arena *arena, struct finding *cause, struct finding *victim)
{
    struct step *chain = cause->chain ?: only_step(arena, cause);
    /* One way is told. A second that joins it on the way only adds to those that are held up. */
    if (!cause->chain_is_cycle && leads_to(way_out(victim), &chain->identity)) {
        DL_CONCAT(victim->chain, chain);
        chain = victim->chain;
    }
    cause->chain = chain;
    for (struct step *step = chain; step; step = step->next)
        step->identity.among_machines = true;
    struct party *party = victim->parties;
    party->role = ROLE_VICTIM;
    party->pid = party->pid ?: victim->pid;
    party->program = party->program ?: victim->program;
    DL_APPEND(cause->parties, party);
    if (cause->kind == FINDING_SUSPECT)
        cause->kind = victim->kind;

    if (way_out(cause) && is_reached(cause, way_out(cause))) {
        cause->chain_is_cycle = true;
        /* Workers that still end tasks have not deadlocked, wherever they call. */
        if (MIN(cause->kind, victim->kind) >= FINDING_STARVATION) {
            cause->kind = FINDING_DEADLOCK;
            cause->inferred_from = "each machine's workers wait for the other's";
        }
    }
}

static bool overlap(const struct incident *a, const struct incident *b)
{
    return a->finding->unix_ms - SLACK_MS <= b->ended_ms &&
           b->finding->unix_ms - SLACK_MS <= a->ended_ms;
}

/* The gravest, and of those the earliest. */
static struct incident *cause_of(const struct incident *victim, struct incident *all, size_t count)
{
    const struct step *exit = way_out(victim->finding);
    struct incident *best = NULL;
    FOR_EACH(each, all, exit ? count : 0)
        if (each != victim && each->line && overlap(each, victim) &&
            is_reached(each->finding, exit) &&
            (!best || each->finding->kind >= best->finding->kind))
            best = each;
    return best;
}

static uint64_t key_of(const struct finding *finding)
{
    uint64_t key = hash_text(HASH_SEED, finding->identity.machine ?: "");
    return hash_number(hash_number(key, finding->pid), finding->parties->id);
}

/* Backwards, so that each finding comes after the recovery that ends it. */
static size_t list_incidents(struct saved_line *lines, struct incident *incidents)
{
    struct id_table ends = {0};
    size_t count = 0;
    for (struct saved_line *line = lines->prev; count < MOST_INCIDENTS; line = line->prev) {
        const struct recovery *recovery = line->recovery;
        if (recovery)
            *ID_TABLE_GET(&ends, key_of(recovery->finding), int64_t) =
                recovery->finding->unix_ms + recovery->lasted_ms;
        if (line->finding && line->finding->kind != FINDING_HAZARD)
            incidents[count++] = (struct incident){
                line, line->finding,
                *ID_TABLE_GET(&ends, key_of(line->finding), int64_t) ?: INT64_MAX};
        if (line == lines)
            break;
    }
    id_table_clear(&ends, NULL);
    return count;
}

void join_machines(struct arena *arena, struct saved_line **lines)
{
    struct incident *incidents = ARENA_ARRAY(arena, struct incident, MOST_INCIDENTS);
    size_t count = list_incidents(*lines, incidents);
    FOR_EACH(victim, incidents, count) {
        struct incident *cause = cause_of(victim, incidents, count);
        if (!cause)
            continue;
        absorb(arena, cause->finding, victim->finding);
        DL_DELETE(*lines, victim->line);
        victim->line = NULL;
    }
}
