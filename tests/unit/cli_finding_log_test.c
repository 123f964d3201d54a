#include "cli/repeats.h"
#include "support/harness.h"

static struct finding_log found;
static struct party pool = {.id = 7, .is_pool = true, .name = "jobs", .stalled_ms = 2000};
static struct finding finding = {.pid = 10, .program = "svc", .parties = &pool};
static int64_t now_ms;

static void tear_down(void)
{
    finding_log_deinit(&found);
}

TestSuite(finding_log, .fini = tear_down);

static struct logged_episode *enter(enum finding_kind kind, const char *inferred_from)
{
    finding.kind = kind;
    finding.inferred_from = inferred_from;
    return finding_log_enter(&found, &finding, now_ms);
}

static void recover(struct logged_episode *episode, enum finding_kind was)
{
    finding_log_correct(episode, &(struct recovery){&finding, was, 3000});
    repeats_count(episode, now_ms);
    finding_log_end(&found, episode);
}

static bool flap(void)
{
    struct logged_episode *episode = enter(FINDING_STARVATION, "a guess");
    bool shown = repeats_admit(episode, &finding, now_ms);
    recover(episode, FINDING_STARVATION);
    now_ms += 1000;
    return shown;
}

static struct summary sum_up(void)
{
    struct summary summary = {0};
    finding_log_sum_up(&found, &summary);
    return summary;
}

Test(finding_log, counts_an_episode_once_as_its_strongest_kind)
{
    enter(FINDING_STARVATION, "a guess");
    enter(FINDING_DEADLOCK, "a guess");
    struct summary summary = sum_up();
    cr_assert_eq(summary.findings[FINDING_STARVATION], 0);
    cr_assert_eq(summary.findings[FINDING_DEADLOCK], 1);
    cr_assert_eq(summary.worst->kind, FINDING_DEADLOCK);
    cr_assert_null(summary.worst->next);
}

Test(finding_log, corrects_a_deadlock_that_recovers)
{
    recover(enter(FINDING_DEADLOCK, "a guess"), FINDING_STARVATION);
    struct summary summary = sum_up();
    cr_assert_eq(summary.findings[FINDING_DEADLOCK], 0);
    cr_assert_eq(summary.findings[FINDING_STARVATION], 1);
    cr_assert_eq(summary.worst->kind, FINDING_STARVATION);
    cr_assert_eq(finding_log_until_certain(&found, 0, now_ms), INT64_MAX);
}

Test(finding_log, keeps_the_deadlock_of_one_process_when_another_recovers)
{
    enter(FINDING_DEADLOCK, "a guess");
    finding.pid++;
    recover(enter(FINDING_DEADLOCK, "a guess"), FINDING_STARVATION);
    cr_assert_eq(sum_up().worst->kind, FINDING_DEADLOCK);
}

Test(finding_log, clears_a_suspect_that_moves_again)
{
    recover(enter(FINDING_SUSPECT, "a guess"), FINDING_SUSPECT);
    cr_assert_null(sum_up().worst);
}

Test(finding_log, is_certain_of_a_proof_at_once_and_of_an_inference_in_time)
{
    enter(FINDING_STARVATION, NULL);
    cr_assert_eq(finding_log_until_certain(&found, 10000, 0), INT64_MAX);
    enter(FINDING_DEADLOCK, "a guess");
    cr_assert_eq(finding_log_until_certain(&found, 10000, 0), 8000);
    cr_assert_eq(finding_log_until_certain(&found, 10000, 9000), 0);
    finding.pid++;
    enter(FINDING_DEADLOCK, NULL);
    cr_assert_eq(finding_log_until_certain(&found, 10000, 0), 0);
}

Test(finding_log, times_a_stall_from_the_last_move_of_its_pool)
{
    struct logged_episode *episode = enter(FINDING_DEADLOCK, "a guess");
    cr_assert_eq(finding_log_until_stalled(&found, 60000, 0), 58000);
    finding_log_update(episode, FINDING_SATURATION, 0, 70000);
    cr_assert_eq(finding_log_until_stalled(&found, 60000, 70000), INT64_MAX);
    finding_log_update(episode, FINDING_STARVATION, 3000, 90000);
    cr_assert_eq(finding_log_until_stalled(&found, 60000, 90000), 57000);
    cr_assert_eq(finding_log_until_certain(&found, 1000, 90000), INT64_MAX);
}

Test(finding_log, shows_or_counts_every_episode_of_a_flapping_pool)
{
    enum { SECONDS = 3600 };
    uint64_t shown = 0, counted = 0, lines = 0;
    for (int second = 1; second <= SECONDS; second++) {
        shown += flap();
        int64_t period_ms;
        uint64_t count = repeats_take(found.bugs, now_ms, second == SECONDS, &period_ms);
        counted += count;
        lines += count > 0;
    }
    cr_assert_eq(shown, 18);
    cr_assert_eq(shown + counted, SECONDS);
    cr_assert_leq(lines, 60);
    cr_assert_eq(HASH_COUNT(found.bugs), 1);
}

Test(finding_log, reports_the_hang_that_ends_the_flapping)
{
    while (flap())
        continue;
    struct logged_episode *episode = enter(FINDING_STARVATION, "a guess");
    cr_assert_not(repeats_admit(episode, &finding, now_ms));
    cr_assert_null(repeats_release(episode, now_ms + 1000));
    cr_assert_eq(repeats_release(episode, now_ms + REPEATS_WITHHELD_MS)->kind, FINDING_STARVATION);
    cr_assert_null(repeats_release(episode, now_ms + REPEATS_WITHHELD_MS));
}

Test(finding_log, never_withholds_a_new_kind_or_a_proven_deadlock)
{
    while (flap())
        continue;
    cr_assert(repeats_admit(enter(FINDING_DEADLOCK, "a guess"), &finding, now_ms));
    finding.pid++;
    cr_assert(repeats_admit(enter(FINDING_DEADLOCK, NULL), &finding, now_ms));
}
