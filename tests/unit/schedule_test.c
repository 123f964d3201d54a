/* When, and how deep, a watcher that stays beside a service looks. */
#include "base/clock.h"
#include "support/harness.h"
#include "watch/schedule.h"

enum { STALL_MS = 2000, DEAR_LOOK_US = 100000 };

static const struct watch_settings SETTINGS = {.stall_ms = STALL_MS, .stays = true};
static struct schedule schedule;
static struct pace pace;

/* Whether the look after a deep one at `at_ms` is to be deep too. */
static bool stays_deep(int64_t at_ms, bool has_crowd)
{
    struct round_result result = {.plan.goes_deep = true,
                                  .outlook = CALM_OUTLOOK,
                                  .began_ms = at_ms,
                                  .cost_us = DEAR_LOOK_US,
                                  .processes = 1};
    result.outlook.has_crowd = has_crowd;
    pace_note_round(&schedule, &pace, &result);
    struct look_plan next = {0};
    pace_plan(&schedule, &pace, &next);
    return next.goes_deep;
}

static bool follows_a_hunch_with_no_credit(int64_t stall_ms)
{
    enum { AGE_MS = 60000, SOON_MS = 100 };
    const struct watch_settings settings = {.stall_ms = stall_ms, .stays = true};
    schedule_init(&schedule, &settings);
    schedule.credit_us = 0;
    pace_init(&pace, true, true);
    pace.looked_ms = pace.began_ms;
    pace.began_ms -= AGE_MS;
    pace.has_fresh_glance = pace.glance.worth_a_look = true;
    return pace_is_due(&schedule, &pace, pace.looked_ms + SOON_MS);
}

Test(schedule, a_short_stall_time_is_worth_more_than_the_credit)
{
    cr_assert_not(follows_a_hunch_with_no_credit(STALL_MS));
    cr_assert(follows_a_hunch_with_no_credit(STALL_MS / 4));
}

Test(schedule, a_crowd_is_followed_for_the_stall_time_and_then_left_alone)
{
    schedule_init(&schedule, &SETTINGS);
    pace_init(&pace, true, true);
    int64_t now_ms = monotonic_ms();
    cr_assert_not(stays_deep(now_ms, false));
    cr_assert(stays_deep(now_ms, true));
    cr_assert(stays_deep(now_ms + STALL_MS / 2, true));
    cr_assert_not(stays_deep(now_ms + STALL_MS, true), "long polls must stay cheap to watch");
    cr_assert_not(stays_deep(now_ms + STALL_MS, false));
    cr_assert(stays_deep(now_ms + STALL_MS, true), "another crowd is news again");
}

static int64_t budget_after(int64_t cost_us, bool has_doubt)
{
    struct round_result result = {.outlook = CALM_OUTLOOK, .cost_us = cost_us, .processes = 1};
    pace_plan(&schedule, &pace, &result.plan);
    result.outlook.has_doubt = has_doubt;
    pace_note_round(&schedule, &pace, &result);
    return pace.budget_us;
}

Test(schedule, a_budget_that_was_too_small_stays_larger_until_the_question_is_answered)
{
    schedule_init(&schedule, &SETTINGS);
    pace_init(&pace, true, true);
    int64_t routine_us = pace.budget_us;
    cr_assert_eq(budget_after(routine_us, true), 2 * routine_us);
    cr_assert_eq(budget_after(1, true), 2 * routine_us, "the next try was not yet due");
    cr_assert_eq(budget_after(2 * routine_us, true), 4 * routine_us);
    cr_assert_eq(budget_after(1, false), routine_us);
}
