#include "replay.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "judge/judge.h"
#include "support/harness.h"
#include "tell/saved.h"
#include "watch/recording.h"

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
    replay->first = replay->first ?: replay->last;
    replay->strongest = MAX(replay->strongest, finding->kind);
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

static void take_round(void *context, struct round *round, struct snapshot *snapshots)
{
    struct replay *replay = context;
    FOR_EACH(snapshot, snapshots, round->count) {
        if (replay->alter)
            replay->alter(snapshot);
        replay->saw_pool |= snapshot->pools != NULL;
    }
    SCOPED(arena_deinit) struct arena arena;
    arena_init(&arena);
    struct verdict verdict;
    judge_round(&verdict, &arena, &replay->clocks, round);
    episodes_update(&replay->episodes, &verdict.scene);
    replay->now_ms = round->now_ms;
    replay->is_undecided = verdict.outlook.is_undecided;
    replay->is_unsure = verdict.outlook.unsure != NULL;
    verdict_deinit(&verdict);
}

void replay_looks(struct replay *replay, struct snapshot *snapshots, size_t count, int64_t at_ms)
{
    const struct snapshot **all = ARENA_ARRAY(&snapshots->arena, const struct snapshot *, count);
    for (size_t i = 0; i < count; i++)
        all[i] = &snapshots[i];
    struct round round = {.now_ms = at_ms,
                          .stall_ms = REPLAY_STALL_MS,
                          .is_asked = true,
                          .is_complete = true,
                          .snapshots = all,
                          .count = count};
    take_round(replay, &round, snapshots);
    FOR_EACH(snapshot, snapshots, count)
        snapshot_deinit(snapshot);
}

void replay_recording(struct replay *replay, const char *name)
{
    const char *path = textf(SOURCE_DIR "/tests/unit/data/rounds/%s.jsonl", name);
    FILE *in = fopen(path, "re");
    struct error error = {"it cannot be opened"};
    cr_assert(in && recording_play(in, path, take_round, replay, &error), "%s: %s", path,
              error.message);
    fclose(in);
    if (replay->last)
        episodes_conclude(&replay->episodes, replay->last->pid, replay->now_ms);
}
