/* The rule for progress, on made-up samples. */
#include "capture/threads/progress.h"
#include "capture/threads/syscalls.h"

#include <criterion/criterion.h>

enum { LOOK_MS = 200 };

static struct progress progress;
static struct work_sample sample = {
    .activity = ACTIVITY_BLOCKED, .place = 1, .attempt = 1, .timeout_ms = NO_TIMEOUT};

static enum worker_step look(uint64_t wakeups)
{
    sample.at_ms += LOOK_MS;
    sample.wakeups += wakeups;
    sample.has_lasted = !wakeups;
    return progress_update(&progress, &sample);
}

Test(progress, a_wake_that_ends_in_the_same_wait_is_a_retry)
{
    cr_assert_eq(look(1), STEP_NONE);
    cr_assert_eq(look(100), STEP_RETRIED);
    sample.activity = ACTIVITY_RUNNING;
    cr_assert_eq(look(1), STEP_NONE);
    sample.activity = ACTIVITY_BLOCKED;
    cr_assert_eq(look(0), STEP_RETRIED);
    cr_assert_eq(progress.count, 0);
}

Test(progress, another_place_object_or_task_is_work)
{
    sample.task_mark = 1;
    look(1);
    uint64_t *const changes[] = {&sample.place, &sample.attempt, &sample.task_mark};
    for (size_t i = 0; i < 3; i++) {
        ++*changes[i];
        cr_assert_eq(look(1), STEP_ADVANCED);
        cr_assert_eq(look(1), STEP_RETRIED);
    }
    cr_assert_eq(progress.count, 3);
}

Test(progress, with_no_attempt_to_compare_only_timeouts_are_retries)
{
    sample.attempt = 0;
    sample.timeout_ms = LOOK_MS;
    look(1);
    cr_assert_eq(look(1), STEP_RETRIED);
    cr_assert_eq(look(100), STEP_ADVANCED);
    sample.only_expires = true;
    cr_assert_eq(look(100), STEP_RETRIED);
}

Test(progress, attempts_of_different_epochs_say_nothing)
{
    sample.timeout_ms = LOOK_MS;
    look(1);
    sample.epoch++;
    sample.attempt++;
    cr_assert_eq(look(1), STEP_RETRIED);
}
