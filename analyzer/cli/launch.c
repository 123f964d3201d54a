#include "cli/launch.h"

#include "base/macros.h"
#include "cli/console.h"
#include "cli/crash_handler.h"
#include "cli/environment.h"
#include "cli/inheritance.h"
#include "cli/status.h"

#include <sys/prctl.h>

enum { TEND_PERIOD_MS = 250 };

bool launch_prepare_environment(const char *invitation, const struct options *options,
                                struct squeeze *squeeze)
{
    struct error error;
    if (*invitation && !environment_preload(&error))
        return complain("%s", error.message);
    if (*invitation)
        putenv((char *)invitation);
    if (options->squeeze)
        squeeze_init(squeeze, options->squeeze);
    return true;
}

const char *launch_prepare_watcher(struct reporter *reporter, const struct options *options)
{
    if (!reporter_init(reporter, options))
        return NULL;
    reporter_watch(reporter);
    reporter->summary.command = options->operands[0]; /* its arguments may hold secrets */
    struct error error;
    const char *invitation =
        watcher_invite(reporter->watcher, options->command == COMMAND_CHECK, &error);
    if (!invitation)
        complain("%s; watching from outside, where hazards do not show", error.message);
    return arena_strdup(&reporter->arena, invitation ?: "");
}

int launch_init(struct launch *launch, const struct options *options)
{
    *launch = (struct launch){0};
    struct reporter *reporter = &launch->reporter;
    const char *invitation = launch_prepare_watcher(reporter, options);
    if (!invitation || !launch_prepare_environment(invitation, options, &reporter->squeeze))
        return STATUS_TROUBLE;

    bool checking = options->command == COMMAND_CHECK;
    if (checking)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    adoption_init(&launch->adoption, options, getpid(), reporter->watcher,
                  reporter_listener(reporter));
    int status = child_start(&launch->child, options->operands, checking);
    if (status != STATUS_OK)
        return status;
    crash_handler_install(&launch->child, options);
    inheritance_release();
    adoption_set_command(&launch->adoption, launch->child.pid);
    return STATUS_OK;
}

void launch_deinit(struct launch *launch)
{
    adoption_deinit(&launch->adoption);
    reporter_deinit(&launch->reporter);
    crash_handler_remove();
}

void launch_step(struct launch *launch, int64_t limit_ms)
{
    int64_t until_scan_ms = adoption_tend(&launch->adoption);
    watcher_step(launch->reporter.watcher, launch->child.signals,
                 MAX(MIN(limit_ms, MIN(until_scan_ms, TEND_PERIOD_MS)), 0));
    child_attend(&launch->child);
    reporter_tend(&launch->reporter);
}

void launch_finish(struct launch *launch)
{
    struct reporter *reporter = &launch->reporter;
    if (launch->child.ended) {
        watcher_finish_looks(reporter->watcher);
        reporter->summary.command_status = shell_status(launch->child.wait_status);
    }
    watcher_drain(reporter->watcher);
    adoption_finish(&launch->adoption);
}
