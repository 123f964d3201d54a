/* The side process, which the library starts when no `run` or `check` has invited it. */
#include "base/scoped.h"
#include "base/task_stat.h"
#include "capture/target/machine.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/interrupts.h"
#include "cli/reporter.h"
#include "cli/status.h"

enum { TEND_PERIOD_MS = 1000 };

/* A host with one thread has registered by accepting a client. If it hands its clients to children,
 * as PostgreSQL does, those never register. Whichever may not be read is left alone. */
static void adopt_serving_children(struct watcher *watcher)
{
    SCOPED_PIDS(hosts);
    SCOPED_PIDS(children);
    watcher_list_hosts(watcher, &hosts);
    struct task_stat stat;
    for (const pid_t *pid = NULL; (pid = utarray_next(&hosts, pid));)
        if (task_stat_read(*pid, &stat) && stat.threads == 1)
            machine_children(*pid, &children);
    for (const pid_t *pid = NULL; (pid = utarray_next(&children, pid));)
        if (*pid != getpid() && !watcher_watches(watcher, *pid) && machine_is_server(*pid))
            watcher_adopt(watcher, *pid, NULL);
}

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

    int64_t searched_ms = 0;
    do {
        watcher_step(reporter.watcher, -1, TEND_PERIOD_MS);
        reporter_tend(&reporter);
        if (reporter.clock_ms - searched_ms >= TEND_PERIOD_MS) {
            adopt_serving_children(reporter.watcher);
            searched_ms = reporter.clock_ms;
        }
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
