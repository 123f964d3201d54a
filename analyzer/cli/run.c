#include "base/scoped.h"
#include "cli/command.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/launch.h"
#include "cli/service.h"
#include "cli/status.h"

static int run(const struct options *options)
{
    if (service_is_main_process())
        return service_run(options);
    SCOPED(launch_deinit) struct launch launch;
    int status = launch_init(&launch, options);
    if (status != STATUS_OK)
        return status;
    while (!launch.child.ended)
        launch_step(&launch, INT32_MAX);
    launch_finish(&launch);
    if (watcher_process_count(launch.reporter.watcher))
        complain("%s has ended, and what it left running is watched no longer; for a daemon, use "
                 "LD_PRELOAD",
                 options->operands[0]);
    conclude(&launch.reporter, launch.child.pid);
    child_follow_in_death(&launch.child);
    return shell_status(launch.child.wait_status);
}

const struct command run_command = {
    .id = COMMAND_RUN,
    .name = "run",
    .operand = "CMD",
    .purpose = "Run a program, and report on stderr when a pool starves",
    .details = "CMD is never ended or changed. The exit status is CMD's; 125 if poolwatch cannot "
               "start, 126 if CMD cannot, and 127 if CMD is not found.",
    .main = run,
};
