#include "cli/launch.h"

#include "base/clock.h"
#include "base/macros.h"
#include "cli/console.h"
#include "cli/crash_handler.h"
#include "cli/draft.h"
#include "cli/environment.h"
#include "cli/executable.h"
#include "cli/inheritance.h"
#include "cli/status.h"

#include <sys/prctl.h>

/* A scan lists every process on the machine. Tests are short-lived, and services are not. */
enum { FIRST_SCAN_MS = 100, CHECK_SCAN_PERIOD_MS = 250, RUN_SCAN_PERIOD_MS = 2000 };
enum { TEND_PERIOD_MS = 250 };
/* A process that is just ending refuses too, but is gone by the next scan. */
enum { REFUSALS_TO_GIVE_UP = 2 };

static const char *command_line(struct arena *arena, char **argv)
{
    DRAFT(line);
    for (char **word = argv; *word; word++)
        fprintf(line.out, "%s%s", word == argv ? "" : " ", *word);
    return arena_strdup(arena, draft_text(&line));
}

static bool prepare_environment(struct reporter *reporter)
{
    struct error error;
    const char *invitation = watcher_invite(reporter->watcher, &error);
    if (!invitation || !environment_preload(&error))
        return complain("%s", error.message);
    putenv(arena_strdup(&reporter->arena, invitation));
    if (reporter->options->squeeze)
        environment_squeeze(reporter->options->squeeze);
    return true;
}

int launch_init(struct launch *launch, const struct options *options)
{
    *launch = (struct launch){0};
    struct reporter *reporter = &launch->reporter;
    if (!reporter_init(reporter, options))
        return STATUS_TROUBLE;
    reporter_watch(reporter);
    if (!prepare_environment(reporter))
        return STATUS_TROUBLE;
    reporter->summary.command = command_line(&reporter->arena, options->operands);

    bool checking = options->command == COMMAND_CHECK;
    if (checking)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    tree_init(&launch->tree);
    launch->obstacle = executable_obstacle(options->operands[0]);
    int status = child_start(&launch->child, options->operands, checking);
    if (status != STATUS_OK)
        return status;
    crash_handler_install(&launch->child, checking);
    inheritance_release();
    launch->scan_due_ms = monotonic_ms() + FIRST_SCAN_MS;
    return STATUS_OK;
}

void launch_deinit(struct launch *launch)
{
    tree_deinit(&launch->tree);
    reporter_deinit(&launch->reporter);
}

static void note(struct launch *launch, pid_t pid, const char *name, const char *text, bool blind)
{
    struct watch_listener listener = reporter_listener(&launch->reporter);
    listener.caveat(listener.context, pid, name, &(struct caveat){.text = text, .blind = blind});
}

static void adopt(struct launch *launch, struct member *member)
{
    struct error error;
    bool is_command = member->pid == launch->child.pid;
    const char *obstacle = is_command ? launch->obstacle : NULL;
    if (watcher_adopt(launch->reporter.watcher, member->pid, &error)) {
        member->refusals = 0;
        SCOPED_FREE char *text = xasprintf("it %s, so it is watched from outside, where hazards "
                                           "do not show",
                                           obstacle ?: "does not report through the library");
        if (obstacle || member->stat.threads > 1)
            note(launch, member->pid, member->stat.name, text, false);
    } else if (++member->refusals == REFUSALS_TO_GIVE_UP) {
        note(launch, member->pid, member->stat.name, error.message, true);
    } else {
        return;
    }
    if (is_command)
        launch->obstacle = NULL;
}

static void adopt_strays(struct launch *launch, bool all)
{
    struct watcher *watcher = launch->reporter.watcher;
    tree_scan(&launch->tree);
    /* A process registers before its first thread starts, so it is known by now if it ever is. */
    watcher_drain(watcher);
    for (struct member *member = NULL; (member = tree_next(&launch->tree, member));) {
        bool obstructed = member->pid == launch->child.pid && launch->obstacle;
        if ((all || obstructed || member->stat.threads > 1) &&
            member->refusals < REFUSALS_TO_GIVE_UP && !watcher_watches(watcher, member->pid))
            adopt(launch, member);
    }
    bool checking = launch->reporter.options->command == COMMAND_CHECK;
    launch->scan_due_ms = monotonic_ms() + (checking ? CHECK_SCAN_PERIOD_MS : RUN_SCAN_PERIOD_MS);
}

void launch_adopt_all(struct launch *launch)
{
    adopt_strays(launch, true);
}

void launch_step(struct launch *launch, int64_t limit_ms)
{
    struct watcher *watcher = launch->reporter.watcher;
    int64_t until_scan_ms = MIN(launch->scan_due_ms - monotonic_ms(), TEND_PERIOD_MS);
    watcher_step(watcher, launch->child.signals, MAX(MIN(limit_ms, until_scan_ms), 0));
    /* A static launcher may have executed a program that does load the library. */
    if (launch->obstacle && watcher_watches(watcher, launch->child.pid))
        launch->obstacle = NULL;
    child_attend(&launch->child);
    if (launch->child.ended)
        return;
    if (monotonic_ms() >= launch->scan_due_ms)
        adopt_strays(launch, false);
    reporter_tend(&launch->reporter);
}

void launch_finish(struct launch *launch)
{
    struct reporter *reporter = &launch->reporter;
    watcher_drain(reporter->watcher);
    if (launch->child.ended)
        reporter->summary.command_status = shell_status(launch->child.wait_status);
    if (launch->obstacle) {
        SCOPED_FREE char *text =
            xasprintf("it %s, and ended before it could be watched from outside", launch->obstacle);
        note(launch, launch->child.pid, lbasename(reporter->options->operands[0]), text, true);
    }
}
