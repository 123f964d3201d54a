#include "watch/schedule.h"

#include "base/clock.h"
#include "base/macros.h"
#include "judge/graph.h"

#include <stdio.h>
#include <sys/resource.h>

enum {
    /* Pauses, from the shortest. A proof takes two looks, and is due within half a second. */
    GLANCE_MS = 50,
    STALL_LOOK_MS = 200,   /* while a stall clock runs */
    ROUTINE_LOOK_MS = 250, /* for pools that only a look can show */
    SLOWEST_GLANCE_MS = 400,
    LAZY_LOOK_MS = 1000,
    SLOWEST_ROUTINE_MS = 4000,
    SLOWEST_MS = 16000,

    /* Work is followed by a pause so many times as long, which sets the watcher's share of a core.
     */
    URGENT_PAUSE = 3,
    ROUTINE_PAUSE = 20,
    CALM_PAUSE = 300,
    /* A watcher that stays may spend 1% of a core on hunches, and save up for a few. */
    CREDIT_DIVISOR = 100,
    MOST_CREDIT_US = 100000,

    ROUTINE_BUDGET_US = 150000,
    THOROUGH_BUDGET_US = 3000000,

    FIRST_LOOKS = 2, /* it takes two to see that a thread stands still, or that it computes */
    /* A tick later than this was held up by a stop or a suspend, which must not count. */
    LATENESS_MS = 250,
};
#define NEVER INT64_MAX

void schedule_init(struct schedule *schedule, const struct watch_settings *settings)
{
    int64_t now_ms = monotonic_ms();
    *schedule = (struct schedule){settings, .ticked_ms = now_ms, .expected_ms = now_ms,
                                  .credit_us = MOST_CREDIT_US};
}

int64_t schedule_tick(struct schedule *schedule)
{
    int64_t now_ms = monotonic_ms();
    int64_t elapsed_ms = MIN(now_ms, schedule->expected_ms + LATENESS_MS) - schedule->ticked_ms;
    schedule->credit_us =
        MIN(schedule->credit_us + elapsed_ms * 1000 / CREDIT_DIVISOR, MOST_CREDIT_US);
    schedule->ticked_ms = schedule->expected_ms = now_ms;
    return schedule->watched_ms += elapsed_ms;
}

void schedule_expect(struct schedule *schedule, int64_t until_ms)
{
    schedule->expected_ms = MAX(until_ms, schedule->ticked_ms);
}

int64_t spent_cpu_us(void)
{
    struct timespec own;
    struct rusage children;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1000000 +
           own.tv_nsec / 1000 + children.ru_utime.tv_usec + children.ru_stime.tv_usec;
}

void pace_init(struct pace *pace, bool is_registered, bool has_record)
{
    int64_t now_ms = monotonic_ms();
    /* Most processes are over before these, and cost no more than their registration. */
    *pace = (struct pace){
        is_registered,
        has_record,
        .began_ms = now_ms,
        .glance_due_ms = has_record ? now_ms + GLANCE_MS : NEVER,
        .sources_due_ms = now_ms + ROUTINE_LOOK_MS,
        .sources_pause_ms = ROUTINE_LOOK_MS,
        .budget_us = ROUTINE_BUDGET_US,
        .outlook = CALM_OUTLOOK,
    };
}

void pace_deinit(struct schedule *schedule, struct pace *pace)
{
    schedule->looks_us -= pace->own_us;
    schedule->glances_us -= pace->glance_us;
}

static int64_t pause_ms(int64_t cost_us, int times, int64_t least_ms, int64_t most_ms)
{
    return MAX(MIN(cost_us * times / 1000, most_ms), least_ms);
}

/* The first looks load symbols, and any may be preempted, which says nothing of the next. */
static int64_t smoothed_us(int64_t before_us, int64_t now_us, int64_t slack_us)
{
    return MIN(now_us, 2 * before_us + slack_us);
}

/* Beside a service, most processes end within a second, and none of those is worth a hunch. */
static bool is_young(const struct schedule *schedule, const struct pace *pace)
{
    return schedule->settings->stays && monotonic_ms() - pace->began_ms < LAZY_LOOK_MS;
}

/* Something is about to show, and a finding may be a look or two away. */
static bool is_urgent(const struct schedule *schedule, const struct pace *pace)
{
    const struct glance *glance = &pace->glance;
    /* A stall time that fits between two lazy looks can be kept to only by following hunches. */
    bool has_credit = schedule->credit_us > 0 || schedule->settings->stall_ms < LAZY_LOOK_MS;
    bool can_afford = !schedule->settings->stays || (has_credit && !is_young(schedule, pace));
    return (pace->wants_report && pace->looked_ms >= pace->report_due_ms) || pace->expects_proof ||
           pace->lacks_company ||
           (glance->worth_a_look && !pace->outlook.is_strained && can_afford) ||
           (glance->provable && !pace->episodes.any &&
            pace->outlook.youngest_stall_ms < LAZY_LOOK_MS);
}

/* Long polls gather too, and last. So a crowd is followed once, for the stall time. */
static bool has_new_crowd(const struct schedule *schedule, const struct pace *pace)
{
    return pace->crowded_ms && pace->looked_ms - pace->crowded_ms < schedule->settings->stall_ms;
}

/* A clock is running that the next looks must follow closely. */
static bool is_pressing(const struct schedule *schedule, const struct pace *pace)
{
    const struct watch_settings *settings = schedule->settings;
    const struct outlook *outlook = &pace->outlook;
    int64_t stalled_ms = outlook->youngest_stall_ms;
    bool is_settled = stalled_ms > 2 * settings->stall_ms + LAZY_LOOK_MS || pace->episodes.any;
    bool has_new_doubt =
        outlook->has_doubt && pace->looked_ms - pace->doubted_ms < settings->stall_ms;
    /* Looks at a costly process are seconds apart, and two of them must not make a recovery. */
    return pace->glance.hazards || (settings->asked && !settings->stays) || pace->wants_report ||
           pace->episodes.may_be_ending || has_new_doubt || has_new_crowd(schedule, pace) ||
           (outlook->is_undecided && !pace->episodes.any_finding) ||
           (!is_settled && (pace->glance.stalling || stalled_ms >= 0));
}

void pace_note_glance(struct schedule *schedule, struct pace *pace, struct glance glance,
                      int64_t cost_us)
{
    int64_t now_ms = monotonic_ms();
    cost_us = MAX(smoothed_us(pace->glance_us, cost_us, 1), 1);
    schedule->glances_us += cost_us - pace->glance_us;
    pace->glance_us = cost_us;
    pace->glance = glance;
    /* On a common beat, so that the watcher wakes once for all its processes. */
    int64_t beat_ms = GLANCE_MS;
    while (beat_ms < pause_ms(schedule->glances_us, CALM_PAUSE, 0, SLOWEST_GLANCE_MS))
        beat_ms *= 2;
    if (is_urgent(schedule, pace) || is_pressing(schedule, pace))
        beat_ms = GLANCE_MS;
    pace->glance_due_ms = pace->has_record ? now_ms - now_ms % beat_ms + beat_ms : NEVER;
    if (is_young(schedule, pace))
        pace->sources_due_ms = MAX(pace->sources_due_ms, pace->began_ms + LAZY_LOOK_MS);
    /* A new thread is the first sign of a runtime that was loaded late. */
    if (glance.new_threads) {
        pace->sources_pause_ms = ROUTINE_LOOK_MS;
        pace->sources_due_ms = MIN(pace->sources_due_ms, now_ms + LAZY_LOOK_MS);
    }
}

bool pace_take_source_search(struct pace *pace, bool is_looking)
{
    int64_t now_ms = monotonic_ms();
    /* A runtime must have claimed its threads before anything is inferred from their calls. */
    if (now_ms < pace->sources_due_ms && !(is_looking && !pace->looks))
        return false;
    pace->sources_due_ms = now_ms + pace->sources_pause_ms;
    pace->sources_pause_ms = MIN(2 * pace->sources_pause_ms, SLOWEST_MS);
    return true;
}

/* Stacks and coroutines are dear, so each time that they have shown nothing they are asked for less
 * often. */
static void note_depth(const struct schedule *schedule, struct pace *pace,
                       const struct round_result *result, int64_t now_ms)
{
    const struct watch_settings *settings = schedule->settings;
    if (result->news == NEWS_REPORTED) {
        pace->report_pause_ms = 0;
    } else if (result->plan.is_for_report && result->news == NEWS_NONE) {
        pace->report_pause_ms = MIN(MAX(2 * pace->report_pause_ms, 2 * GLANCE_MS), SLOWEST_MS / 2);
        pace->report_due_ms = now_ms + pace->report_pause_ms;
    }
    bool has_new_stall = result->outlook.wants_stacks && !pace->outlook.wants_stacks;
    pace->wants_report =
        result->news >= NEWS_NEEDS_STACKS || (has_new_stall && !result->plan.is_for_report);

    if (!result->plan.goes_deep)
        return;
    pace->crowded_ms = result->outlook.has_crowd ? pace->crowded_ms ?: result->began_ms : 0;
    int64_t least_ms = MAX(settings->stall_ms / 2, STALL_LOOK_MS);
    pace->depth_pause_ms = settings->stays && !result->outlook.is_troubled
                               ? MIN(MAX(2 * pace->depth_pause_ms, least_ms), SLOWEST_MS)
                               : least_ms;
    /* A reading that has failed is no sign of calm. */
    bool is_calm = settings->stays && !result->outlook.lacks_coroutines;
    pace->depth_due_ms = now_ms + pause_ms(result->cost_us, is_calm ? CALM_PAUSE : ROUTINE_PAUSE,
                                           pace->depth_pause_ms, 4 * SLOWEST_MS);
}

/* An experiment that is dearer than the budget would otherwise be cut short for ever. The cheap
 * looks between two tries at it do not take the larger budget back. */
static void note_budget(struct pace *pace, const struct round_result *result)
{
    const struct outlook *outlook = &result->outlook;
    bool has_failed = outlook->has_doubt || (outlook->lacks_coroutines && result->plan.goes_deep);
    if (has_failed && result->cost_us >= result->plan.budget_us / 2)
        pace->budget_us = MIN(2 * pace->budget_us, THOROUGH_BUDGET_US);
    else if (!outlook->has_doubt && (result->plan.goes_deep || !outlook->lacks_coroutines))
        pace->budget_us = MIN(pace->budget_us, MAX(2 * result->cost_us, ROUTINE_BUDGET_US));
}

void pace_note_round(struct schedule *schedule, struct pace *pace,
                     const struct round_result *result)
{
    int64_t now_ms = monotonic_ms(), share_us = result->cost_us / (int64_t)result->processes;
    note_depth(schedule, pace, result, now_ms);
    /* Once only, or a contended lock would set the pace. */
    pace->expects_proof = result->outlook.expects_proof && !pace->outlook.expects_proof;
    note_budget(pace, result);
    if (!pace->outlook.has_doubt)
        pace->doubted_ms = now_ms;
    pace->outlook = result->outlook;
    pace->outlook.unsure = NULL;
    pace->outlook.ties = NULL;
    snprintf(pace->unsure, sizeof pace->unsure, "%s", result->outlook.unsure ?: "");
    pace->episodes = result->episodes;
    pace->lacks_company = result->lacks_company;

    pace->looks++;
    pace->is_hurried = false;
    pace->looked_ms = result->began_ms;
    schedule->credit_us = MAX(schedule->credit_us - share_us, -MOST_CREDIT_US);
    share_us = smoothed_us(pace->own_us, share_us, 1000);
    schedule->looks_us += share_us - pace->own_us;
    pace->own_us = share_us;
    pace->round_us = share_us * (int64_t)result->processes;
}

bool pace_is_undecided(const struct pace *pace)
{
    bool is_open = pace->outlook.is_undecided || pace->outlook.has_doubt;
    return pace->looks < FIRST_LOOKS || pace->wants_report || pace->lacks_company ||
           (is_open && !pace->episodes.any_finding);
}

static int64_t interval_ms(const struct schedule *schedule, const struct pace *pace)
{
    const struct watch_settings *settings = schedule->settings;
    int64_t stall_ms = settings->stall_ms, stalled_ms = pace->outlook.youngest_stall_ms;
    int64_t urgent_ms = pause_ms(pace->round_us, URGENT_PAUSE, GLANCE_MS, SLOWEST_MS);
    if (!pace->is_registered && pace->looks < FIRST_LOOKS && (settings->asked || !pace->looks))
        return pace->looks ? PROOF_QUIET_MS : 0;
    if (is_urgent(schedule, pace))
        return urgent_ms;
    if (is_pressing(schedule, pace)) {
        int64_t left_ms = stalled_ms >= 0 && stalled_ms < stall_ms ? stall_ms - stalled_ms : NEVER;
        return MAX(urgent_ms, MIN(MIN(STALL_LOOK_MS, stall_ms / 4), left_ms));
    }
    bool is_in_trouble = pace->episodes.any || pace->outlook.is_troubled;
    bool needs_looks = pace->has_sources || !pace->is_registered;
    /* An agent has its survey to pay for as well. */
    int calm_pause = settings->asked ? 2 * CALM_PAUSE : CALM_PAUSE / 2;
    if (needs_looks && settings->stays && !is_in_trouble)
        return pause_ms(schedule->looks_us, calm_pause, ROUTINE_LOOK_MS,
                        pace->is_hurried ? LAZY_LOOK_MS : SLOWEST_MS / 2);
    if (needs_looks || is_in_trouble)
        return pause_ms(pace->round_us, ROUTINE_PAUSE, ROUTINE_LOOK_MS, SLOWEST_ROUTINE_MS);
    if (pace->glance.stalling || stalled_ms >= 0 || pace->outlook.is_strained)
        return pause_ms(pace->round_us, ROUTINE_PAUSE, LAZY_LOOK_MS, SLOWEST_ROUTINE_MS);
    /* A lock cycle, a slow pool and waiting clients leave no sign in the record. */
    int64_t calm_ms = pause_ms(schedule->looks_us, CALM_PAUSE, LAZY_LOOK_MS, SLOWEST_MS);
    return MAX(calm_ms, pace->began_ms + LAZY_LOOK_MS - pace->looked_ms);
}

/* A registered process is looked at just after a glance, on the common beat. */
bool pace_is_due(const struct schedule *schedule, const struct pace *pace, int64_t now_ms)
{
    if (pace->is_registered && !pace->has_fresh_glance)
        return false;
    int64_t early_ms = pace->is_registered ? GLANCE_MS / 2 : 0;
    return now_ms + early_ms >= pace->looked_ms + interval_ms(schedule, pace);
}

int64_t pace_next_ms(const struct schedule *schedule, const struct pace *pace)
{
    if (pace->is_registered)
        return pace->glance_due_ms;
    return MIN(pace->glance_due_ms, pace->looked_ms + interval_ms(schedule, pace));
}

struct look_plan plan_for_report(struct look_plan plan)
{
    plan.is_for_report = plan.goes_deep = true;
    return plan;
}

bool pace_wants_report_now(const struct pace *pace)
{
    return pace->wants_report && monotonic_ms() >= pace->report_due_ms;
}

void pace_plan(const struct schedule *schedule, const struct pace *pace, struct look_plan *plan)
{
    const struct watch_settings *settings = schedule->settings;
    const struct outlook *outlook = &pace->outlook;
    bool is_new_trouble = outlook->is_troubled && !pace->episodes.any_finding;
    plan->is_thorough |=
        settings->asked && (!settings->stays || pace->looks < FIRST_LOOKS || is_new_trouble);
    plan->goes_deep |=
        plan->is_thorough || outlook->is_troubled || pace->episodes.any ||
        has_new_crowd(schedule, pace) ||
        (outlook->is_curious && (pace->is_hurried || monotonic_ms() >= pace->depth_due_ms));
    /* A watcher that stays has other processes to see to, and can ask again. */
    bool may_linger = plan->is_thorough && !settings->stays;
    plan->budget_us = MAX(plan->budget_us, may_linger ? THOROUGH_BUDGET_US : pace->budget_us);
    /* A look that finds a proof would otherwise be followed by one more, for its report. */
    if (pace_wants_report_now(pace) || (settings->asked && !settings->stall_ms) ||
        (may_linger && pace->expects_proof))
        *plan = plan_for_report(*plan);
}
