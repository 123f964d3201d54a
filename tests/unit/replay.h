/* Plays looks through the clocks, the verdict and the episodes, with no live process. */
#pragma once

#include "watch/episodes.h"

enum { REPLAY_STALL_MS = 2000 };

struct replay {
    struct watch_listener listener;
    struct clocks clocks;
    struct episodes episodes;
    struct arena arena;
    const char *story;          /* a word for each report, as "saturation starvation recovery" */
    const struct finding *last; /* to be reported */
    int64_t hung_ms;            /* the longest that an episode has been said to stand still */
    bool saw_pool;
};

void replay_init(struct replay *replay);
void replay_deinit(struct replay *replay);

/* Judges the snapshot as of `at_ms`, with suspects, and frees it. */
void replay_look(struct replay *replay, struct snapshot *snapshot, int64_t at_ms);

/* Plays tests/unit/data/looks/NAME.jsonl, which tests/programs/replay/record_looks.c wrote. */
void replay_recording(struct replay *replay, const char *name);
