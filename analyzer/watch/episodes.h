/* Turns findings, which come and go from look to look, into incidents: one report for each stronger
 * kind, and one recovery once the trouble has stayed away for the stall time. */
#pragma once

#include "watch/blocked_time.h"
#include "watch/clocks.h"
#include "watch/watcher.h"

/* All zeroes, but for the first three members, to begin with. */
struct episodes {
    const struct watch_listener *listener;
    /* Grows whenever the thread gets on, and can be asked after the process has gone. May be NULL.
     */
    uint64_t (*progress_of)(const void *context, pid_t inner_tid);
    const void *context;

    struct episode *open;
    struct blocked_time blocked_time;
};

void episodes_deinit(struct episodes *episodes);

/* Whether an episode that is more than a suspect is open. */
bool episodes_have_finding(const struct episodes *episodes);
/* Whether the trouble of an open episode did not show at the last look. */
bool episodes_may_be_ending(const struct episodes *episodes);

enum news {
    NEWS_NONE,
    NEWS_REPORTED,
    NEWS_NEEDS_STACKS,  /* held back until a snapshot that is `for_report` */
    NEWS_NEEDS_SAMPLES, /* held back until a few more of those, a moment apart */
};

/* Takes in one look: reports what is news, and ends the episodes that are over. */
enum news episodes_update(struct episodes *episodes, const struct clocks *clocks,
                          struct snapshot *snapshot, struct finding *findings, int64_t unix_ms);

/* For a process that is gone: ends the episodes that it had got over. */
void episodes_conclude(struct episodes *episodes, int64_t now_ms);
