/* Plays rounds through the judge and the episodes, with no live process. */
#pragma once

#include "judge/clocks.h"
#include "tell/episodes.h"

enum { REPLAY_STALL_MS = 2000 };

struct replay {
    struct watch_listener listener;
    struct clocks clocks;
    struct episodes episodes;
    struct arena arena;
    const char *story; /* a word for each report, as "saturation starvation recovery" */
    const struct finding *first, *last; /* to be reported */
    enum finding_kind strongest;
    int64_t hung_ms; /* the longest that an episode has been said to stand still */
    int64_t now_ms;
    bool saw_pool;
    bool is_unsure, is_undecided; /* after the last round */
    /* Changes the facts of a recording before they are judged. May be NULL. */
    void (*alter)(struct snapshot *snapshot);
};

void replay_init(struct replay *replay);
void replay_deinit(struct replay *replay);

/* Judges the snapshots together as of `at_ms`, for somebody who has asked, and frees them. */
void replay_looks(struct replay *replay, struct snapshot *snapshots, size_t count, int64_t at_ms);
static inline void replay_look(struct replay *replay, struct snapshot *snapshot, int64_t at_ms)
{
    replay_looks(replay, snapshot, 1, at_ms);
}

/* Plays tests/unit/data/rounds/NAME.jsonl. docs/development.md says how to record one. */
void replay_recording(struct replay *replay, const char *name);
