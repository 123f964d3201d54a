#include "tell/episodes.h"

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
    /* The waiters of its cause, by waiter_id(). Each entry is the inner tid of a thread of the
     * finding's process, or 0. */
    struct id_table waiters;
    uint64_t progress; /* of those threads, when it was reported */
    bool has_coroutines;
    struct episode *prev, *next;
};

static void discard(struct episodes *episodes, struct episode *episode)
{
    DL_DELETE(episodes->open, episode);
    id_table_clear(&episode->waiters, NULL);
    arena_deinit(&episode->arena);
    free(episode);
}

void episodes_deinit(struct episodes *episodes)
{
    while (episodes->open)
        discard(episodes, episodes->open);
    blocked_time_deinit(&episodes->blocked_time);
}

/* The id of a pool or a resource is unique, but that of mere threads only within their process. */
static bool involves_cause_of(const struct finding *finding, const struct finding *other)
{
    const struct party *party;
    DL_SEARCH_SCALAR(finding->parties, party, id, other->parties->id);
    return party && (party->is_pool || party->is_resource || finding->pid == other->pid);
}

/* Unanswered clients and a standstill are symptoms of whatever else is wrong in their process, or
 * on the way that its waits take. */
static bool is_symptom_of(const struct finding *symptom, const struct finding *other)
{
    const struct step *step, *back;
    DL_SEARCH_SCALAR(other->chain, step, pid, symptom->pid);
    DL_SEARCH_SCALAR(symptom->chain, back, pid, other->pid);
    return (symptom->cause == CAUSE_CLIENTS || symptom->cause == CAUSE_STANDSTILL) &&
           (symptom->pid == other->pid || step || back);
}

/* The blame may shift, as from a resource to the pool that it has filled with waiters. */
static bool is_same_incident(const struct finding *a, const struct finding *b)
{
    return involves_cause_of(a, b) || involves_cause_of(b, a) || is_symptom_of(a, b) ||
           is_symptom_of(b, a);
}

static struct episode *episode_of(const struct episodes *episodes, const struct finding *finding)
{
    struct episode *related = NULL;
    for (struct episode *episode = episodes->open; episode; episode = episode->next) {
        if (!is_same_incident(episode->finding, finding))
            continue;
        if (episode->finding->parties->id == finding->parties->id)
            return episode;
        related = related ?: episode;
    }
    return related;
}

struct open_episodes episodes_in(const struct episodes *episodes, const struct scene *scene)
{
    struct open_episodes open = {0};
    for (const struct episode *episode = episodes->open; episode; episode = episode->next) {
        if (!scene_host(scene, episode->finding->pid))
            continue;
        open.any = true;
        open.any_finding |= episode->finding->kind != FINDING_SUSPECT;
        open.may_be_ending |= episode->well_since_ms >= 0;
    }
    return open;
}

static uint64_t progress_of(const struct episodes *episodes, const struct episode *episode)
{
    uint64_t progress = 0;
    ID_TABLE_FOR_EACH(const pid_t, inner_tid, &episode->waiters)
        if (*inner_tid && episodes->progress_of)
            progress += episodes->progress_of(episodes->context, episode->finding->pid, *inner_tid);
    return progress;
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

static void tell(const struct episodes *episodes, const struct finding *finding)
{
    if (episodes->listener->finding)
        episodes->listener->finding(episodes->listener->context, finding);
}

static void report(struct episodes *episodes, const struct scene *scene, struct finding *finding)
{
    int64_t now_ms = scene->round->now_ms;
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
    FOR_EACH_WAITER(waiter, scene) {
        if (waiter->finding != finding)
            continue;
        episode->has_coroutines |= waiter->thread->kind != THREAD_OF_KERNEL;
        if (waiter->is_cause)
            *ID_TABLE_GET(&episode->waiters, waiter_id(waiter), pid_t) =
                waiter->host->facts->pid == finding->pid ? waiter->thread->inner_tid : 0;
    }
    episode->progress = progress_of(episodes, episode);
    DL_APPEND(episodes->open, episode);
}

/* Whether nothing has moved since the report, so that it holds with no need for new evidence. */
static bool stands_as_reported(const struct episode *episode, const struct scene *scene)
{
    const struct finding *finding = episode->finding;
    int64_t age_ms = scene->round->now_ms - episode->reported_ms;
    const struct queue *queue = scene_queue(scene, finding->parties->id);
    if (finding->cause == CAUSE_CLIENTS)
        return queue && queue->host->service->complaint_ms > 0;
    if (queue)
        return queue->timing.stalled &&
               queue->timing.stalled_ms >= age_ms + finding->parties->stalled_ms;

    size_t still = 0;
    FOR_EACH_WAITER(waiter, scene)
        still += is_held(waiter) && waiter->still_ms >= age_ms &&
                 id_table_find(&episode->waiters, waiter_id(waiter));
    /* No thread of a lock cycle is free until all are, though some wake to try again. */
    return still && (finding->cause == CAUSE_LOCK_CYCLE ||
                     (!finding->parties->is_pool && still == id_table_count(&episode->waiters)));
}

static const struct finding *recurrence(const struct episode *episode, const struct scene *scene)
{
    for (const struct finding *finding = scene->findings; finding; finding = finding->next)
        if (finding->kind != FINDING_HAZARD && is_same_incident(episode->finding, finding))
            return finding;
    return NULL;
}

static bool is_any_party_strained(const struct finding *finding, const struct scene *scene)
{
    for (const struct party *party = finding->parties; party; party = party->next) {
        const struct queue *queue = scene_queue(scene, party->id);
        if (queue && queue->timing.backlog > 0 && is_strained(&queue->timing, scene->stall_ms))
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

static void review(struct episodes *episodes, struct episode *episode, const struct scene *scene)
{
    const struct finding *last = episode->finding, *again = recurrence(episode, scene);
    enum finding_kind moving = MIN(last->kind, FINDING_SATURATION);
    int64_t now_ms = scene->round->now_ms;
    if (stands_as_reported(episode, scene)) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, last->kind,
                   last->parties->stalled_ms + now_ms - episode->reported_ms);
    } else if (again && again->kind >= FINDING_STARVATION) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, MIN(again->kind, last->kind), again->parties->stalled_ms);
    } else if (again || is_any_party_strained(last, scene)) {
        episode->well_since_ms = -1;
        tell_state(episodes, episode, moving, 0);
    } else {
        episode->well_since_ms = episode->well_since_ms < 0 ? now_ms : episode->well_since_ms;
        /* A suspect was no more than a doubt, which is dispelled at once. */
        if (last->kind == FINDING_SUSPECT || now_ms - episode->well_since_ms >= scene->stall_ms)
            recover(episodes, episode, now_ms);
        else
            tell_state(episodes, episode, moving, 0);
    }
}

/* A look that did not see the waiters cannot say that they have recovered. */
static bool is_in_view(const struct episode *episode, const struct scene *scene)
{
    const struct host *host = scene_host(scene, episode->finding->pid);
    return host && !host->facts->is_paused &&
           !(episode->has_coroutines && host->facts->has_unread_coroutines);
}

enum news episodes_update(struct episodes *episodes, struct scene *scene)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next)
        if (is_in_view(episode, scene))
            review(episodes, episode, scene);

    enum news news = NEWS_NONE;
    for (struct finding *finding = scene->findings; finding; finding = finding->next) {
        const struct episode *open = episode_of(episodes, finding);
        if (finding->kind == FINDING_HAZARD) {
            finding->episode = finding->parties->id;
            tell(episodes, finding);
        } else if (open && open->finding->kind >= finding->kind) {
            continue;
        } else if (!scene->round->is_complete) {
            news = NEWS_NEEDS_STACKS;
        } else if (finding->kind == FINDING_SATURATION &&
                   !blocked_time_sample(&episodes->blocked_time, scene, finding)) {
            news = NEWS_NEEDS_SAMPLES;
        } else {
            report(episodes, scene, finding);
            news = MAX(news, NEWS_REPORTED);
        }
    }
    return news;
}

void episodes_conclude(struct episodes *episodes, pid_t pid, int64_t now_ms)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next) {
        if (episode->finding->pid != pid)
            continue;
        /* The workers of a saturated pool get on all the time. */
        bool got_on = episode->finding->kind != FINDING_SATURATION &&
                      progress_of(episodes, episode) != episode->progress;
        if (got_on || episode->well_since_ms >= 0)
            recover(episodes, episode, now_ms);
        else
            discard(episodes, episode);
    }
}
