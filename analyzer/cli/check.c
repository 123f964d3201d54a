#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/draft.h"
#include "cli/launch.h"
#include "cli/status.h"

#include <signal.h>

enum {
    LINGER_MS = 100, /* for what CMD left behind to end by itself, such as a `tee` */
    TERMINATE_MS = 500,
    KILL_MS = 5000,
    RESCAN_MS = 10,
    STANDSTILL_PERIOD_MS = 500,
    MOST_NAMED = 10,
};

/* Starvation that ends by itself fails nothing by default. One that the run ends with is a hang. */
static void fail_if_starved(struct reporter *reporter)
{
    if (finding_log_until_stalled(&reporter->found, 0, reporter->clock_ms) == 0)
        reporter->summary.fail_on = MIN(reporter->summary.fail_on, FINDING_STARVATION);
}

static void take_last_look(struct launch *launch)
{
    struct reporter *reporter = &launch->reporter;
    reporter->summary.outcome = OUTCOME_TIMEOUT;
    adoption_take_all(&launch->adoption);
    reporter->keeps_overviews = true;
    watcher_ask(reporter->watcher);
    fail_if_starved(reporter);
}

/* Whoever gives a timeout has said how long the run may take. */
static int64_t until_stall_is_hang(const struct reporter *reporter)
{
    const struct options *options = reporter->options;
    bool applies = !options->timeout_ms || options->given & option_bit(option_find("max-stall"));
    if (!applies || !options->max_stall_ms)
        return INT64_MAX;
    return finding_log_until_stalled(&reporter->found, options->max_stall_ms, reporter->clock_ms);
}

/* One process at a standstill may be waiting to be ended by another that is still at work. */
static bool has_stopped_for_good(struct launch *launch, int64_t *stuck_since_ms, int64_t *asked_ms)
{
    struct reporter *reporter = &launch->reporter;
    int64_t now_ms = reporter->clock_ms;
    if (!watcher_sees_standstill(reporter->watcher)) {
        *stuck_since_ms = -1;
    } else if (now_ms - *asked_ms >= STANDSTILL_PERIOD_MS) {
        *asked_ms = now_ms;
        adoption_take_all(&launch->adoption);
        if (!watcher_follow_waits(reporter->watcher).nothing_can_move)
            *stuck_since_ms = -1;
        else if (*stuck_since_ms < 0)
            *stuck_since_ms = now_ms;
    }
    return *stuck_since_ms >= 0 && *asked_ms - *stuck_since_ms >= reporter->options->confirm_ms &&
           reporter->found.episodes;
}

static void watch_to_the_end(struct launch *launch, const struct options *options)
{
    struct reporter *reporter = &launch->reporter;
    int64_t deadline_ms = options->timeout_ms ? monotonic_ms() + options->timeout_ms : INT64_MAX;
    int64_t stuck_since_ms = -1, asked_ms = 0;
    while (!launch->child.ended) {
        int64_t until_certain_ms = reporter_until_certain(reporter);
        int64_t until_hang_ms = until_stall_is_hang(reporter);
        int64_t until_timeout_ms = deadline_ms - monotonic_ms();
        if (until_certain_ms == 0)
            return;
        if (until_hang_ms == 0) {
            complain("ending the run, since starvation has lasted longer than --max-stall");
            fail_if_starved(reporter);
            return;
        }
        if (has_stopped_for_good(launch, &stuck_since_ms, &asked_ms)) {
            complain("ending the run, since no thread of any of its processes can go on");
            reporter->summary.fail_on = FINDING_SUSPECT;
            return;
        }
        if (until_timeout_ms <= 0) {
            take_last_look(launch);
            return;
        }
        /* Processes with one thread each can wait for one another too, as over a full pipe. */
        if (adoption_take_resting(&launch->adoption))
            watcher_follow_waits(reporter->watcher);
        launch_step(launch, MIN(MIN(until_certain_ms, until_hang_ms), until_timeout_ms));
    }
}

/* Sends `signal`, which may be 0, until no descendant is left or the time is up. */
static bool outlast_tree(struct launch *launch, int signal, int limit_ms)
{
    int64_t deadline_ms = monotonic_ms() + limit_ms;
    while (descendants_signal(&launch->adoption.descendants, signal) || !launch->child.ended) {
        if (monotonic_ms() >= deadline_ms)
            return false;
        if (!launch->child.ended)
            kill(launch->child.pid, signal);
        child_await(&launch->child, RESCAN_MS);
    }
    child_attend(&launch->child);
    return true;
}

static void name_descendants(const struct descendants *descendants, const char *opening)
{
    DRAFT(names);
    int count = 0;
    for (const struct known_process *each = NULL; (each = descendants_next(descendants, each));)
        if (++count <= MOST_NAMED)
            fprintf(names.out, "%s%s (pid %d)", count > 1 ? ", " : "", each->stat.name, each->pid);
    if (count > MOST_NAMED)
        fprintf(names.out, " and %d more", count - MOST_NAMED);
    if (count)
        complain("%s %s", opening, draft_text(&names));
}

static void end_tree(struct launch *launch)
{
    struct descendants *descendants = &launch->adoption.descendants;
    if (launch->child.ended)
        name_descendants(descendants, "ending what the command left running:");
    descendants_signal(descendants, SIGTERM);
    descendants_signal(descendants, SIGCONT);
    if (!outlast_tree(launch, 0, TERMINATE_MS) && !outlast_tree(launch, SIGKILL, KILL_MS))
        name_descendants(descendants, "cannot end");
}

/* Returns 0 if CMD's own end decides, which is then in `child`. */
static int judge(const struct options *options, struct child *child)
{
    SCOPED(launch_deinit) struct launch launch;
    int status = launch_init(&launch, options);
    if (status != STATUS_OK)
        return status;
    watch_to_the_end(&launch, options);
    bool all_ended = launch.child.ended && outlast_tree(&launch, 0, LINGER_MS);
    launch_finish(&launch);
    if (!all_ended)
        end_tree(&launch);
    *child = launch.child;
    return conclude(&launch.reporter, launch.child.pid);
}

static int check(const struct options *options)
{
    struct child child = {0};
    int status = judge(options, &child);
    if (status == STATUS_OK) {
        child_follow_in_death(&child);
        return shell_status(child.wait_status);
    }
    if (options->abort)
        die_of(SIGABRT);
    return status;
}

const struct command check_command = {
    .id = COMMAND_CHECK,
    .name = "check",
    .operand = "CMD",
    .purpose = "Run tests, and fail them when they hang",
    .details = "A hang ends CMD and all that it started. The exit status is 66 for a hang or a "
               "finding at or above --fail-on, 124 at --timeout, 125 if poolwatch could not do its "
               "job, and else CMD's own.",
    .main = check,
};
