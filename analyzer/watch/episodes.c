#include "watch/episodes.h"

#include "base/macros.h"
#include "judge/diagnosis.h"
#include "tell/saved.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

struct episode {
    struct arena arena;
    const struct finding *finding; /* the last one reported */
    int64_t began_ms, reported_ms;
    int64_t well_since_ms; /* -1 while the trouble shows */
    pid_t *threads;        /* the inner tids of the cause */
    size_t thread_count;
    uint64_t progress; /* of those, when it was reported */
    struct episode *prev, *next;
};

static void discard(struct episodes *episodes, struct episode *episode)
{
    DL_DELETE(episodes->open, episode);
    arena_deinit(&episode->arena);
    free(episode);
}

void episodes_deinit(struct episodes *episodes)
{
    while (episodes->open)
        discard(episodes, episodes->open);
    blocked_time_deinit(&episodes->blocked_time);
}

static bool involves(const struct finding *finding, uint64_t party_id)
{
    const struct party *party;
    DL_SEARCH_SCALAR(finding->parties, party, id, party_id);
    return party != NULL;
}

/* The blame may shift, as from a resource to the pool that it has filled with waiters. Unanswered
 * clients are a symptom of whatever else is wrong. */
static bool is_same_incident(const struct finding *a, const struct finding *b)
{
    return involves(a, b->parties->id) || involves(b, a->parties->id) ||
           a->cause == CAUSE_CLIENTS || b->cause == CAUSE_CLIENTS;
}

static struct episode *episode_of(const struct episodes *episodes, const struct finding *finding)
{
    struct episode *related = NULL;
    for (struct episode *episode = episodes->open; episode; episode = episode->next) {
        if (episode->finding->parties->id == finding->parties->id)
            return episode;
        if (!related && is_same_incident(episode->finding, finding))
            related = episode;
    }
    return related;
}

static bool is_news(const struct episodes *episodes, const struct finding *finding)
{
    const struct episode *episode = episode_of(episodes, finding);
    return !episode || finding->kind > episode->finding->kind;
}

bool episodes_have_finding(const struct episodes *episodes)
{
    for (const struct episode *episode = episodes->open; episode; episode = episode->next)
        if (episode->finding->kind != FINDING_SUSPECT)
            return true;
    return false;
}

bool episodes_may_be_ending(const struct episodes *episodes)
{
    for (const struct episode *episode = episodes->open; episode; episode = episode->next)
        if (episode->well_since_ms >= 0)
            return true;
    return false;
}

static uint64_t progress_of(const struct episodes *episodes, const struct episode *episode)
{
    uint64_t progress = 0;
    for (size_t i = 0; episodes->progress_of && i < episode->thread_count; i++)
        progress += episodes->progress_of(episodes->context, episode->threads[i]);
    return progress;
}

static bool has_thread(const struct party *party, pid_t tid)
{
    for (const struct waiters *waiters = party->waiters; waiters; waiters = waiters->next)
        FOR_EACH(each, waiters->tids, waiters->count)
            if (*each == tid)
                return true;
    return false;
}

static void note_threads(struct episode *episode, const struct snapshot *snapshot)
{
    episode->threads = ARENA_ARRAY(&episode->arena, pid_t, snapshot->thread_count);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if (has_thread(episode->finding->parties, thread->tid))
            episode->threads[episode->thread_count++] = thread->inner_tid;
}

static void tell(const struct episodes *episodes, const struct finding *finding)
{
    if (episodes->listener->finding)
        episodes->listener->finding(episodes->listener->context, finding);
}

static void report(struct episodes *episodes, const struct snapshot *snapshot,
                   struct finding *finding, int64_t now_ms)
{
    struct episode *episode = xcalloc(1, sizeof *episode);
    episode->began_ms = now_ms - finding->parties->stalled_ms;
    episode->reported_ms = now_ms;
    episode->well_since_ms = -1;
    finding->episode = finding->parties->id;
    struct episode *weaker = episode_of(episodes, finding);
    if (weaker) {
        episode->began_ms = MIN(episode->began_ms, weaker->began_ms);
        finding->episode = weaker->finding->episode;
        discard(episodes, weaker);
    }
    tell(episodes, finding);

    arena_init(&episode->arena);
    episode->finding = keep_finding(&episode->arena, finding);
    note_threads(episode, snapshot);
    episode->progress = progress_of(episodes, episode);
    DL_APPEND(episodes->open, episode);
}

static void recover(struct episodes *episodes, struct episode *episode, int64_t now_ms)
{
    struct recovery recovery = {
        .finding = episode->finding,
        .was = MIN(episode->finding->kind, FINDING_STARVATION),
        .lasted_ms =
            (episode->well_since_ms < 0 ? now_ms : episode->well_since_ms) - episode->began_ms,
    };
    if (episodes->listener->recovery)
        episodes->listener->recovery(episodes->listener->context, &recovery);
    discard(episodes, episode);
}

/* Whether nothing has moved since the report, so that it holds with no need for new evidence. */
static bool stands_as_reported(const struct episode *episode, const struct clocks *clocks,
                               const struct snapshot *snapshot)
{
    const struct finding *finding = episode->finding;
    int64_t age_ms = clocks->now_ms - episode->reported_ms;
    if (finding->cause == CAUSE_CLIENTS)
        return snapshot->unserved_ms >= 0;
    const struct timing *timing = clocks_timing(clocks, finding->parties->id);
    if (timing || finding->parties->is_pool)
        return timing && timing->stalled &&
               timing->stalled_ms >= age_ms + finding->parties->stalled_ms;

    size_t still = 0;
    FOR_EACH(tid, episode->threads, episode->thread_count) {
        const struct thread *thread = snapshot_thread(snapshot, *tid);
        still += thread && thread->wait.kind != WAIT_NONE && thread->still_ms >= age_ms;
    }
    /* No thread of a lock cycle is free until all are, though some wake to try again. */
    return finding->cause == CAUSE_LOCK_CYCLE ? still > 0 : still && still == episode->thread_count;
}

static const struct finding *recurrence(const struct episode *episode,
                                        const struct finding *findings)
{
    for (const struct finding *finding = findings; finding; finding = finding->next)
        if (finding->kind != FINDING_HAZARD && is_same_incident(episode->finding, finding))
            return finding;
    return NULL;
}

static bool is_any_party_strained(const struct finding *finding, const struct clocks *clocks)
{
    for (const struct party *party = finding->parties; party; party = party->next) {
        const struct timing *timing = clocks_timing(clocks, party->id);
        if (timing && timing->backlog > 0 && is_strained(timing, clocks->stall_ms))
            return true;
    }
    return false;
}

static void tell_state(const struct episodes *episodes, const struct episode *episode,
                       enum finding_kind now, int64_t stalled_ms)
{
    const struct watch_listener *listener = episodes->listener;
    if (listener->episode_lasts)
        listener->episode_lasts(listener->context, episode->finding, now, stalled_ms);
}

static void review(struct episodes *episodes, struct episode *episode, const struct clocks *clocks,
                   const struct snapshot *snapshot, const struct finding *findings)
{
    const struct finding *last = episode->finding, *again = recurrence(episode, findings);
    enum finding_kind moving = MIN(last->kind, FINDING_SATURATION);
    int64_t now_ms = clocks->now_ms;
    if (stands_as_reported(episode, clocks, snapshot)) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, last->kind,
                   last->parties->stalled_ms + now_ms - episode->reported_ms);
    } else if (again && again->kind >= FINDING_STARVATION) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, MIN(again->kind, last->kind), again->parties->stalled_ms);
    } else if (again || is_any_party_strained(last, clocks)) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, moving, 0);
    } else {
        episode->well_since_ms = episode->well_since_ms < 0 ? now_ms : episode->well_since_ms;
        /* A suspect was no more than a doubt, which is dispelled at once. */
        if (last->kind == FINDING_SUSPECT || now_ms - episode->well_since_ms >= clocks->stall_ms)
            recover(episodes, episode, now_ms);
        else
            tell_state(episodes, episode, moving, 0);
    }
}

enum news episodes_update(struct episodes *episodes, const struct clocks *clocks,
                          struct snapshot *snapshot, struct finding *findings, int64_t unix_ms)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next)
        review(episodes, episode, clocks, snapshot, findings);

    enum news news = NEWS_NONE;
    for (struct finding *finding = findings; finding; finding = finding->next) {
        if (finding->kind != FINDING_HAZARD && !is_news(episodes, finding))
            continue;
        finding->unix_ms = unix_ms;
        clocks_add_timeline(clocks, &snapshot->arena, finding);
        if (finding->kind == FINDING_HAZARD) {
            finding->episode = finding->parties->id;
            tell(episodes, finding);
        } else if (!snapshot->for_report) {
            news = NEWS_NEEDS_STACKS;
        } else if (finding->kind == FINDING_SATURATION &&
                   !blocked_time_sample(&episodes->blocked_time, clocks, snapshot, finding)) {
            news = NEWS_NEEDS_SAMPLES;
        } else {
            report(episodes, snapshot, finding, clocks->now_ms);
            news = MAX(news, NEWS_REPORTED);
        }
    }
    return news;
}

void episodes_conclude(struct episodes *episodes, int64_t now_ms)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next) {
        /* The workers of a saturated pool get on all the time. */
        bool got_on = episode->finding->kind != FINDING_SATURATION &&
                      progress_of(episodes, episode) != episode->progress;
        if (got_on || episode->well_since_ms >= 0)
            recover(episodes, episode, now_ms);
    }
}
