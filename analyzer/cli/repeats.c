#include "cli/repeats.h"

#include "report/saved.h"

bool repeats_admit(struct episode *episode, const struct finding *finding, int64_t now_ms)
{
    struct airtime *airtime = &episode->bug->airtime;
    if (!airtime->shown || now_ms - airtime->window_began_ms >= REPEATS_WINDOW_MS) {
        airtime->window_began_ms = now_ms;
        airtime->shown = 0;
    }
    /* A hazard that struck in many processes must not hush the starvation that it leads to. */
    bool first_of_kind = !(airtime->kinds >> finding->kind & 1);
    bool permanent = finding->kind == FINDING_DEADLOCK && episode->proven;
    if (!episode->shown && (airtime->shown < REPEATS_SHOWN || first_of_kind || permanent)) {
        airtime->shown++;
        episode->shown = true;
    }
    if (episode->shown)
        airtime->kinds |= 1U << finding->kind;
    episode->withheld = episode->shown ? NULL : keep_finding(&episode->arena, finding);
    return episode->shown;
}

const struct finding *repeats_release(struct episode *episode, int64_t now_ms)
{
    const struct finding *finding = episode->withheld;
    if (!finding || now_ms - episode->began_ms < REPEATS_WITHHELD_MS)
        return NULL;
    episode->withheld = NULL;
    episode->shown = true;
    return finding;
}

void repeats_count(struct episode *episode, int64_t now_ms)
{
    struct airtime *airtime = &episode->bug->airtime;
    if (episode->withheld && airtime->unshown++ == 0)
        airtime->unshown_since_ms = now_ms;
}

uint64_t repeats_take(struct bug *bug, int64_t now_ms, bool last, int64_t *period_ms)
{
    uint64_t count = bug->airtime.unshown;
    *period_ms = now_ms - bug->airtime.unshown_since_ms;
    if (!last && *period_ms < REPEATS_COUNT_EVERY_MS)
        return 0;
    bug->airtime.unshown = 0;
    return count;
}
