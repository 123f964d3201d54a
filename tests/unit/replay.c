#include "replay.h"

#include "base/macros.h"
#include "report/saved.h"
#include "verdict/verdict.h"

static void tell(struct replay *replay, const char *word)
{
    replay->story =
        arena_printf(&replay->arena, "%s%s%s", replay->story, *replay->story ? " " : "", word);
}

static void on_finding(void *context, const struct finding *finding)
{
    static const char *const words[FINDING_KINDS] = {"suspect", "hazard", "saturation",
                                                     "starvation", "deadlock"};
    struct replay *replay = context;
    replay->last = keep_finding(&replay->arena, finding);
    tell(replay, words[finding->kind]);
}

static void on_recovery(void *context, const struct recovery *recovery)
{
    (void)recovery;
    tell(context, "recovery");
}

static void on_episode_lasts(void *context, const struct finding *finding, enum finding_kind now,
                             int64_t stalled_ms)
{
    struct replay *replay = context;
    (void)finding;
    if (now >= FINDING_STARVATION)
        replay->hung_ms = MAX(replay->hung_ms, stalled_ms);
}

void replay_init(struct replay *replay)
{
    *replay = (struct replay){
        .listener = {.context = replay,
                     .finding = on_finding,
                     .recovery = on_recovery,
                     .episode_lasts = on_episode_lasts},
        .clocks.stall_ms = REPLAY_STALL_MS,
        .episodes.listener = &replay->listener,
        .story = "",
    };
    arena_init(&replay->arena);
}

void replay_deinit(struct replay *replay)
{
    episodes_deinit(&replay->episodes);
    clocks_deinit(&replay->clocks);
    arena_deinit(&replay->arena);
}

void replay_look(struct replay *replay, struct snapshot *snapshot, int64_t at_ms)
{
    snapshot->for_report = true;
    replay->saw_pool |= snapshot->pools != NULL;
    clocks_advance(&replay->clocks, snapshot, at_ms - replay->clocks.now_ms);
    struct finding *findings = verdict_findings(snapshot, (struct criteria){REPLAY_STALL_MS, true});
    episodes_update(&replay->episodes, &replay->clocks, snapshot, findings, at_ms);
    snapshot_deinit(snapshot);
}
