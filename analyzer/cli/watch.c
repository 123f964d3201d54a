/* The side process, which the library starts when no `run` or `check` has invited it. */
#include "base/scoped.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/reporter.h"
#include "cli/status.h"

enum { TEND_PERIOD_MS = 1000 };

static int watch(const struct options *options)
{
    SCOPED(reporter_deinit) struct reporter reporter;
    catch_interrupts();                /* so that the metrics get to say that watching has ended */
    reporter_init(&reporter, options); /* watching goes on without what cannot be opened */
    reporter_watch(&reporter);

    /* The host's stderr must reach its end with the host, and its disk must be free to unmount. */
    console_detach();
    if (chdir("/") != 0)
        complain("cannot leave the working directory: %m");
    struct error error;
    if (!watcher_take_over(reporter.watcher, &error)) {
        complain("%s", error.message);
        return STATUS_TROUBLE;
    }

    do {
        watcher_step(reporter.watcher, -1, TEND_PERIOD_MS);
        reporter_tend(&reporter);
    } while (!interrupted() &&
             (watcher_process_count(reporter.watcher) || !watcher_retire(reporter.watcher)));
    reporter_settle(&reporter);
    return STATUS_OK;
}

const struct command watch_command = {
    .id = COMMAND_WATCH,
    .name = "watch",
    .details = "Only libpoolwatch.so starts this command.",
    .main = watch,
};
