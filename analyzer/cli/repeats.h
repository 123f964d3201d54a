/* Keeps a flapping pool from flooding a log. After a few reports of one bug its episodes are only
 * counted, but one that does not pass is a hang, and is reported after all. */
#pragma once

#include "cli/finding_log.h"

enum {
    REPEATS_SHOWN = 3, /* in each window */
    REPEATS_WINDOW_MS = 10 * 60 * 1000,
    REPEATS_COUNT_EVERY_MS = 60 * 1000,
    REPEATS_WITHHELD_MS = 30 * 1000,
};

/* True if the finding, just entered in the log of findings, is to be shown now. */
bool repeats_admit(struct logged_episode *episode, const struct finding *finding, int64_t now_ms);
/* The finding of an episode that has been withheld long enough, once; else NULL. */
const struct finding *repeats_release(struct logged_episode *episode, int64_t now_ms);
/* Call it as an episode ends. */
void repeats_count(struct logged_episode *episode, int64_t now_ms);
/* How many episodes went unshown in the last `*period_ms`, once, if it is time to say so or if
 * this is the `last` chance; else 0. */
uint64_t repeats_take(struct bug *bug, int64_t now_ms, bool last, int64_t *period_ms);
