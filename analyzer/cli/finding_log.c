#include "cli/finding_log.h"

#include "base/hash.h"
#include "base/macros.h"
#include "tell/saved.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

/* A pool can have a hazard in the midst of another episode. */
static uint64_t key_of(const struct finding *finding)
{
    /* Reports saved by 0.1.0 number no episodes. */
    uint64_t id = finding->episode ?: finding->parties ? finding->parties->id : 0;
    uint64_t key = hash_number(hash_number(HASH_SEED, finding->pid), id);
    return hash_number(key, finding->kind == FINDING_HAZARD);
}

static struct bug *bug_of(struct finding_log *log, const struct finding *finding)
{
    struct fingerprint fingerprint = fingerprint_of(finding);
    struct bug *bug;
    HASH_FIND_STR(log->bugs, fingerprint.text, bug);
    if (!bug) {
        bug = xcalloc(1, sizeof *bug);
        bug->fingerprint = fingerprint;
        HASH_ADD_STR(log->bugs, fingerprint.text, bug);
    } else if (finding->kind < bug->finding->kind) {
        return bug;
    } else {
        arena_deinit(&bug->arena);
    }
    arena_init(&bug->arena);
    bug->finding = keep_finding(&bug->arena, finding);
    return bug;
}

bool finding_log_is_old_news(const struct finding_log *log, const struct finding *finding)
{
    struct fingerprint fingerprint = fingerprint_of(finding);
    const struct bug *bug;
    HASH_FIND_STR(log->bugs, fingerprint.text, bug);
    return finding->kind == FINDING_HAZARD && bug && bug->finding->kind > FINDING_HAZARD;
}

struct logged_episode *finding_log_episode(const struct finding_log *log,
                                           const struct finding *finding)
{
    uint64_t key = key_of(finding);
    struct logged_episode *episode;
    HASH_FIND(hh, log->episodes, &key, sizeof key, episode);
    return episode;
}

struct logged_episode *finding_log_enter(struct finding_log *log, const struct finding *finding,
                                         int64_t now_ms)
{
    struct logged_episode *episode = finding_log_episode(log, finding);
    if (episode) {
        episode->bug->count[episode->kind]--;
    } else {
        episode = xcalloc(1, sizeof *episode);
        episode->key = key_of(finding);
        episode->pid = finding->pid;
        arena_init(&episode->arena);
        HASH_ADD(hh, log->episodes, key, sizeof episode->key, episode);
    }
    episode->kind = finding->kind;
    episode->proven = !finding->inferred_from;
    episode->began_ms = now_ms - (finding->parties ? finding->parties->stalled_ms : 0);
    episode->present = finding->kind;
    episode->moved_ms = episode->began_ms;
    episode->bug = bug_of(log, finding);
    episode->bug->count[episode->kind]++;
    episode->bug->recovery = (struct recovery){0};
    return episode;
}

void finding_log_update(struct logged_episode *episode, enum finding_kind present,
                        int64_t stalled_ms, int64_t now_ms)
{
    episode->present = present;
    episode->moved_ms = now_ms - stalled_ms;
}

void finding_log_correct(struct logged_episode *episode, const struct recovery *recovery)
{
    struct bug *bug = episode->bug;
    bug->count[episode->kind]--;
    /* A suspect that moves again is cleared. */
    if (recovery->was != FINDING_SUSPECT)
        bug->count[recovery->was]++;
    episode->kind = recovery->was;
    bug->recovery = (struct recovery){.was = recovery->was, .lasted_ms = recovery->lasted_ms};
    if (!bug->count[bug->finding->kind])
        bug->finding->kind = recovery->was;
}

void finding_log_end(struct finding_log *log, struct logged_episode *episode)
{
    HASH_DEL(log->episodes, episode);
    arena_deinit(&episode->arena);
    free(episode);
}

int64_t finding_log_until_certain(const struct finding_log *log, int64_t confirm_ms, int64_t now_ms)
{
    int64_t soonest = INT64_MAX;
    for (const struct logged_episode *episode = log->episodes; episode;
         episode = episode->hh.next) {
        int64_t left = episode->proven ? 0 : MAX(episode->moved_ms + confirm_ms - now_ms, 0);
        if (episode->kind == FINDING_DEADLOCK && episode->present == FINDING_DEADLOCK)
            soonest = MIN(soonest, left);
    }
    return soonest;
}

int64_t finding_log_until_stalled(const struct finding_log *log, int64_t limit_ms, int64_t now_ms)
{
    int64_t soonest = INT64_MAX;
    for (const struct logged_episode *episode = log->episodes; episode; episode = episode->hh.next)
        if (episode->present >= FINDING_STARVATION)
            soonest = MIN(soonest, MAX(episode->moved_ms + limit_ms - now_ms, 0));
    return soonest;
}

uint64_t bug_sightings(const struct bug *bug)
{
    uint64_t sightings = 0;
    FOR_EACH(count, bug->count, FINDING_KINDS)
        sightings += *count;
    return sightings;
}

static void list_bugs(struct finding_log *log, int kind, bool recovered, struct finding **findings)
{
    for (struct bug *bug = log->bugs; bug; bug = bug->hh.next)
        if ((int)bug->finding->kind == kind && bug_sightings(bug) &&
            (bug->recovery.lasted_ms != 0) == recovered)
            DL_APPEND(*findings, bug->finding);
}

struct finding *finding_log_sum_up(struct finding_log *log, struct summary *summary)
{
    struct finding *findings = NULL;
    for (int kind = FINDING_KINDS - 1; kind >= 0; kind--) {
        uint64_t count = 0;
        for (const struct bug *bug = log->bugs; bug; bug = bug->hh.next)
            count += bug->count[kind];
        summary->findings[kind] = MAX(summary->findings[kind], count);
        /* One that never ended is the likelier cause of a hang. */
        list_bugs(log, kind, false, &findings);
        list_bugs(log, kind, true, &findings);
    }
    summary->worst = findings;
    return findings;
}

void finding_log_deinit(struct finding_log *log)
{
    while (log->episodes)
        finding_log_end(log, log->episodes);
    struct bug *bug = log->bugs;
    HASH_CLEAR(hh, log->bugs);
    for (struct bug *next; bug; bug = next) {
        next = bug->hh.next;
        arena_deinit(&bug->arena);
        free(bug);
    }
}
