#include "cli/repeats.h"

#include "tell/saved.h"

bool repeats_admit(struct logged_episode *episode, const struct finding *finding, int64_t now_ms)
{
    struct rate_limit *rate_limit = &episode->bug->rate_limit;
    if (!rate_limit->shown || now_ms - rate_limit->window_began_ms >= REPEATS_WINDOW_MS) {
        rate_limit->window_began_ms = now_ms;
        rate_limit->shown = 0;
    }
    /* A hazard that struck in many processes must not hush the starvation that it leads to. */
    bool first_of_kind = !(rate_limit->kinds >> finding->kind & 1);
    bool permanent = finding->kind == FINDING_DEADLOCK && episode->proven;
    if (!episode->shown && (rate_limit->shown < REPEATS_SHOWN || first_of_kind || permanent)) {
        rate_limit->shown++;
        episode->shown = true;
    }
    if (episode->shown)
        rate_limit->kinds |= 1U << finding->kind;
    episode->withheld = episode->shown ? NULL : keep_finding(&episode->arena, finding);
    return episode->shown;
}

const struct finding *repeats_release(struct logged_episode *episode, int64_t now_ms)
{
    const struct finding *finding = episode->withheld;
    if (!finding || now_ms - episode->began_ms < REPEATS_WITHHELD_MS)
        return NULL;
    episode->withheld = NULL;
    episode->shown = true;
    return finding;
}

void repeats_count(struct logged_episode *episode, int64_t now_ms)
{
    struct rate_limit *rate_limit = &episode->bug->rate_limit;
    if (episode->withheld && rate_limit->unshown++ == 0)
        rate_limit->unshown_since_ms = now_ms;
}

uint64_t repeats_take(struct bug *bug, int64_t now_ms, bool last, int64_t *period_ms)
{
    uint64_t count = bug->rate_limit.unshown;
    *period_ms = now_ms - bug->rate_limit.unshown_since_ms;
    if (!last && *period_ms < REPEATS_COUNT_EVERY_MS)
        return 0;
    bug->rate_limit.unshown = 0;
    return count;
}
