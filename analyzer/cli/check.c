#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/launch.h"
#include "cli/status.h"

#include <signal.h>

enum {
    LINGER_MS = 100, /* for what CMD left behind to end by itself, such as a `tee` */
    TERMINATE_MS = 500,
    KILL_MS = 5000,
    RESCAN_MS = 10,
};

static void take_last_look(struct launch *launch)
{
    struct reporter *reporter = &launch->reporter;
    reporter->summary.outcome = OUTCOME_TIMEOUT;
    launch_adopt_all(launch);
    reporter->keeps_overviews = true;
    watcher_ask(reporter->watcher);
}

static void watch_to_the_end(struct launch *launch, const struct options *options)
{
    int64_t deadline_ms = options->timeout_ms ? monotonic_ms() + options->timeout_ms : INT64_MAX;
    while (!launch->child.ended) {
        int64_t until_certain_ms = reporter_until_certain(&launch->reporter);
        int64_t until_timeout_ms = deadline_ms - monotonic_ms();
        if (until_certain_ms == 0)
            return;
        if (until_timeout_ms <= 0) {
            take_last_look(launch);
            return;
        }
        launch_step(launch, MIN(until_certain_ms, until_timeout_ms));
    }
}

/* Sends `signal`, which may be 0, until no descendant is left or the time is up. */
static bool outlast_tree(struct launch *launch, int signal, int limit_ms)
{
    int64_t deadline_ms = monotonic_ms() + limit_ms;
    while (tree_signal(&launch->tree, signal) || !launch->child.ended) {
        if (monotonic_ms() >= deadline_ms)
            return false;
        if (!launch->child.ended)
            kill(launch->child.pid, signal);
        child_await(&launch->child, RESCAN_MS);
    }
    child_attend(&launch->child);
    return true;
}

static void end_tree(struct launch *launch)
{
    tree_signal(&launch->tree, SIGTERM);
    tree_signal(&launch->tree, SIGCONT);
    if (outlast_tree(launch, 0, TERMINATE_MS) || outlast_tree(launch, SIGKILL, KILL_MS))
        return;
    for (const struct member *member = NULL; (member = tree_next(&launch->tree, member));)
        complain("cannot end %s (pid %d)", member->stat.name, member->pid);
}

static int check(const struct options *options)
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

    status = conclude(&launch.reporter, launch.child.pid);
    if (status > STATUS_SIGNAL_BASE)
        child_follow_in_death(&launch.child);
    return status;
}

const struct command check_command = {
    .id = COMMAND_CHECK,
    .name = "check",
    .operand = "CMD",
    .purpose = "Run tests, and fail them when a pool starves",
    .details = "A deadlock ends CMD and all that it started. The exit status is the first that "
               "applies: 66, a finding at or above --fail-on; 124, --timeout; 125, something could "
               "not be watched; CMD's own.",
    .main = check,
};
