/* Turns findings, which recur look after look, into one report an episode and one recovery. */
#pragma once

#include "watch/clocks.h"
#include "watch/watcher.h"

struct episodes {
    const struct watch_listener *listener;
    struct episode *open;
};

void episodes_deinit(struct episodes *episodes);

/* Whether the finding begins an episode or makes one worse. */
bool episodes_is_news(const struct episodes *episodes, const struct finding *finding);
void episodes_report(struct episodes *episodes, struct finding *finding,
                     const struct look_context *look, const struct evidence *evidence,
                     int64_t now_ms);

/* Ends the episodes whose pools have moved again. `findings` are the latest look's. */
void episodes_review(struct episodes *episodes, const struct clocks *clocks,
                     const struct finding *findings);
/* For a process that is gone: ends the episodes whose workers got on before it went. */
void episodes_conclude(struct episodes *episodes, const struct evidence *evidence, int64_t now_ms);
