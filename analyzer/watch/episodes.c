#include "watch/episodes.h"

#include "base/clock.h"
#include "base/macros.h"
#include "report/saved.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

struct episode {
    struct arena arena;
    uint64_t id; /* of the cause */
    const struct finding *finding;
    int64_t stalled_ms; /* when it was reported */
    int64_t began_ms;
    pid_t *workers; /* inner tids */
    size_t worker_count;
    uint64_t headway; /* of those, when it was reported */
    struct episode *prev, *next;
};

static void destroy(struct episode *episode)
{
    arena_deinit(&episode->arena);
    free(episode);
}

static void discard(struct episodes *episodes, struct episode *episode)
{
    DL_DELETE(episodes->open, episode);
    destroy(episode);
}

void episodes_deinit(struct episodes *episodes)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next)
        destroy(episode);
}

static struct episode *find(const struct episodes *episodes, uint64_t id)
{
    struct episode *episode;
    DL_SEARCH_SCALAR(episodes->open, episode, id, id);
    return episode;
}

bool episodes_is_news(const struct episodes *episodes, const struct finding *finding)
{
    const struct episode *episode = find(episodes, finding->parties->id);
    return finding->kind == FINDING_HAZARD || !episode || finding->kind > episode->finding->kind;
}

static uint64_t headway_of(const struct episode *episode, const struct evidence *evidence)
{
    uint64_t headway = 0;
    FOR_EACH(tid, episode->workers, episode->worker_count)
        headway += evidence_headway(evidence, *tid);
    return headway;
}

static void note_workers(struct episode *episode, const struct snapshot *snapshot)
{
    const struct pool *pool = snapshot_pool(snapshot, episode->id);
    if (!pool)
        return;
    episode->workers = ARENA_ARRAY(&episode->arena, pid_t, pool->worker_count);
    for (const struct thread *worker = pool->workers; worker; worker = worker->next)
        episode->workers[episode->worker_count++] = worker->inner_tid;
}

void episodes_report(struct episodes *episodes, struct finding *finding,
                     const struct look_context *look, const struct evidence *evidence,
                     int64_t now_ms)
{
    finding->unix_ms = unix_ms();
    if (episodes->listener->finding)
        episodes->listener->finding(episodes->listener->context, finding);
    if (finding->kind == FINDING_HAZARD)
        return;

    struct episode *weaker = find(episodes, finding->parties->id);
    if (weaker)
        discard(episodes, weaker);
    struct episode *episode = xcalloc(1, sizeof *episode);
    arena_init(&episode->arena);
    episode->id = finding->parties->id;
    episode->finding = keep_finding(&episode->arena, finding);
    episode->stalled_ms = finding->parties->stalled_ms;
    episode->began_ms = now_ms - episode->stalled_ms;
    note_workers(episode, look->snapshot);
    episode->headway = headway_of(episode, evidence);
    DL_APPEND(episodes->open, episode);
}

static void recover(struct episodes *episodes, struct episode *episode, int64_t now_ms)
{
    struct recovery recovery = {
        .finding = episode->finding,
        .was = MIN(episode->finding->kind, FINDING_STARVATION),
        .lasted_ms = now_ms - episode->began_ms,
    };
    if (episodes->listener->recovery)
        episodes->listener->recovery(episodes->listener->context, &recovery);
    discard(episodes, episode);
}

static bool goes_on(const struct episode *episode, const struct clocks *clocks,
                    const struct finding *findings)
{
    if (episode->finding->parties->is_pool)
        return clocks_stalled_ms(clocks, episode->id) >= episode->stalled_ms;
    for (const struct finding *finding = findings; finding; finding = finding->next)
        if (finding->parties->id == episode->id)
            return true;
    return false;
}

void episodes_review(struct episodes *episodes, const struct clocks *clocks,
                     const struct finding *findings)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next)
        if (!goes_on(episode, clocks, findings))
            recover(episodes, episode, clocks->now_ms);
}

void episodes_conclude(struct episodes *episodes, const struct evidence *evidence, int64_t now_ms)
{
    struct episode *episode, *next;
    DL_FOREACH_SAFE(episodes->open, episode, next)
        if (headway_of(episode, evidence) != episode->headway)
            recover(episodes, episode, now_ms);
}
